"""A build id or a script hash that changed only because more is hashed now is neither an upgrade nor an edit."""

from dataclasses import replace

from nights import ask, build, night

from pytest_kernrepro import corpus
from pytest_kernrepro.history.folder import load

LOOKED = {"source trees": "none"}


def test_recorded_builds_keep_their_ids_and_scripts_their_hashes(root):
    history = load(root / "recorded")
    assert not history.problems and history.tracks.keys() == history.stacks.keys()
    assert all(history.build(sheet.build).id == sheet.build == sheet.code for sheet in history.sheets if sheet.build)
    unedited = 0
    for path in corpus.discover(root / "repros"):
        repro = corpus.load(path, corpus.repro_id(path, root / "repros"))
        hashes = {point.state.script for point in history.points(repro.id) if history.source(point) == repro.source}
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


def test_a_checkout_that_appears_later_is_an_upgrade_on_fake_hardware(project):
    released = build(details=LOOKED)
    for day, on in enumerate([build(), released, replace(released, compilers={"checkout triton": "a"})]):
        night(project, 9 - day, {"bug": "fixed" if on.compilers else "xfail"}, on)
    [line] = ask(project, "log", "bug")["timelines"]
    assert line["changes"][-1]["cause"] == "build" and "checkout triton" in project.kernrepro("status").stdout
