"""A build id or a script hash that changed only because more is hashed now is neither an upgrade nor an edit."""

import json
from dataclasses import replace

import pytest

from pytest_kernrepro import corpus
from pytest_kernrepro.history.folder import load
from pytest_kernrepro.history.timeline import timelines
from support.nights import ask, build, night
from support.releases import BROKEN, HEADER, SCRIPT, SOUND, bare_stack, install

LOOKED = {"source trees": "none"}
COUNTED = {"support files": "1"}
READS_DATA = f"import pathlib\nlist(pathlib.Path(__file__).parent.glob('*.shapes'))\nimport _helper\n{SCRIPT}"
#: What the first release gave for `READS_DATA` under `HEADER`, beside an empty `_helper.py`.
FIRST_HASH = "773aba8eaf6f3404"


def test_recorded_builds_keep_their_ids_and_scripts_their_hashes(root):
    history = load(root / "recorded")
    assert not history.problems and history.tracks.keys() == history.stacks.keys()
    assert all(
        history.build(batch.build).id == batch.build == batch.build_key for batch in history.batches if batch.build
    )
    unedited = 0
    for path in corpus.discover(root / "repros"):
        repro = corpus.load(path, corpus.repro_id(path, root / "repros"))
        hashes = {point.state.script for point in history.refs_of(repro.id) if history.source(point) == repro.source}
        assert not hashes or history.hash_of(corpus.script_of(repro, corpus.files_of(repro))) in hashes, repro.id
        unedited += bool(hashes)
    assert unedited > 20


def test_the_first_hash_of_a_source_tree_is_no_upgrade_on_fake_hardware(project):
    unhashed = build()
    hashed, edited = (replace(unhashed, compilers={"editable triton": code}, details=LOOKED) for code in "ab")
    for day, (verdict, on) in enumerate([("xfail", unhashed), ("fixed", hashed), ("xfail", edited)]):
        night(project, 9 - day, {"bug": verdict}, on)
    [line] = ask(project, "log", "bug")["timelines"]
    assert [(change["cause"], len(change["components"])) for change in line["changes"][1:]] == [
        ("neither", 0),
        ("build", 1),
    ]
    assert line["first_fixed_build"] is None


@pytest.mark.parametrize("in_order_of_writing", [list, reversed])
def test_the_first_hash_of_a_support_file_is_no_upgrade_on_fake_hardware(project, in_order_of_writing):
    with_tree = replace(build(), compilers={"editable triton": "a"}, details=LOOKED)
    hashed, replaced = (
        replace(with_tree, compilers={**with_tree.compilers, "support libdevice.bc": code}, details=LOOKED | COUNTED)
        for code in "bc"
    )
    nights = [("xfail", build()), ("fixed", with_tree), ("xfail", hashed), ("fixed", replaced)]
    for day, (verdict, on) in in_order_of_writing(list(enumerate(nights))):
        night(project, 9 - day, {"bug": verdict}, on)
    [line] = ask(project, "log", "bug")["timelines"]
    changes = [(change["cause"], len(change["components"])) for change in line["changes"][1:]]
    assert changes == [("neither", 0), ("neither", 0), ("build", 1)]


def test_a_checkout_that_appears_later_is_an_upgrade_on_fake_hardware(project):
    released = build(details=LOOKED)
    for day, on in enumerate([build(), released, replace(released, compilers={"checkout triton": "a"})]):
        night(project, 9 - day, {"bug": "fixed" if on.compilers else "xfail"}, on)
    [line] = ask(project, "log", "bug")["timelines"]
    assert line["changes"][-1]["cause"] == "build" and "checkout triton" in project.kernrepro("status").stdout


def test_the_first_hash_of_a_data_file_is_no_edit(project):
    bare_stack(project, "lib")
    path = project.repro("bug", READS_DATA, HEADER)
    project.write("repros/_helper.py", "")

    def run(version, body, shapes):
        install(project.path / "lib", version, body)
        project.write("repros/odd.shapes", shapes)
        project.pytest()
        return timelines(load(project.path / "results"))[0].changes[-1]

    run("1.0", BROKEN, "17")
    [file] = project.path.glob("results/*.jsonl")
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    [script] = [line for line in lines if line["type"] == "script"]
    assert script.pop("former_hash") == FIRST_HASH != script["hash"]
    file.write_text("".join(json.dumps(line).replace(script["hash"], FIRST_HASH) + "\n" for line in lines))

    assert run("1.1", SOUND, "17").cause == "build"
    assert project.kernrepro("accept", "--yes").returncode == 0 and '">=1.1"' in path.read_text()
    assert run("1.1", BROKEN, "19").cause == "script"
