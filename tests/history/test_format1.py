"""tests/format1 is a project as 0.1.0 left it: a matrix, headers and results. Every later release must open it whole.

It is never edited or regenerated. A new format gets a new folder.
"""

import json
import shutil
import sys
from importlib import resources

import jsonschema
import pytest
import yaml

from pytest_kernrepro import corpus
from pytest_kernrepro.history.folder import load
from pytest_kernrepro.matrix.load import find_matrix
from pytest_kernrepro.model import Case, Signature, Stack
from support.nights import ask


@pytest.fixture
def old(project, root):
    shutil.copytree(root / "tests" / "format1", project.path, dirs_exist_ok=True)
    return project


def schema(name):
    text = (resources.files("pytest_kernrepro") / "schemas" / f"{name}.schema.json").read_text()
    return jsonschema.Draft202012Validator(json.loads(text))


def test_the_matrix_means_the_same(old):
    schema("matrix").validate(yaml.safe_load((old.path / "matrix.yaml").read_text()))
    stacks = find_matrix(None, old.path).stacks
    assert list(stacks) == ["cpu", "gone", "sm61", "lab"]
    assert stacks["sm61"] == Stack("sm61", "nvidia", "compile", "61", packages=("triton==2.3.1",), tags=("nogpu",))
    assert stacks["lab"] == Stack(
        "lab", "metax", "device", python="/opt/conda/bin/python", launcher=("ssh", "lab"),
        setup="source /opt/maca/env.sh", env={"MACA_PATH": "/opt/maca"}, devices=("0", "1"), slots=4,
        tags=("nightly",), memory=8 << 30,
    )  # fmt: skip


def test_the_headers_mean_the_same(old):
    repro = corpus.load(old.path / "repros" / "endings.py", "endings")
    assert (repro.timeout, repro.requires_python, repro.requires["python"]) == (60, ">=3.8", (">=3.8,<4",))
    assert repro.cases[1] == Case("hangs", ("hang",), timeout=2, line=11)
    said = ("ending with status",)
    assert [(entry.cases, entry.signature, len(entry.fixed), entry.flaky) for entry in repro.entries] == [
        (("aborts",), Signature(said, signal="SIGABRT"), 0, False),
        (("hangs",), Signature(said, hang=True), 0, False),
        (("exits",), Signature(("^ending with", r"status \d+"), exit=3), 2, False),
        (("wavers",), Signature(said, exit=4), 0, True),
    ]


def test_scripts_and_builds_keep_their_ids(old):
    """Or else an upgrade of kernrepro would look like an edit of every script, and like a new build of every stack."""
    history = load(old.path / "results")
    repros = [corpus.load(old.path / "repros" / f"{id}.py", id) for id in ("endings", "lib/fuse", "unknown")]
    hashes = {(repro.id, corpus.script_of(repro, corpus.files_of(repro)).hash) for repro in repros}
    assert hashes == {(state.repro, state.script) for state in history.states}
    assert all(history.build(batch.build).id == batch.build for batch in history.batches)


def test_every_result_and_text_is_read(old):
    lines = [json.loads(line) for path in old.path.glob("results/*.jsonl") for line in path.read_text().splitlines()]
    for line in lines:
        schema("result").validate(line)
    history = load(old.path / "results")
    assert history.problems == []
    assert [(run.id, run.size, run.gaps) for run in history.runs][1:] == [
        ("with-1.1", 12, ""),
        ("with-2.0", 12, ""),
        ("with-2.1", 2, ""),
    ]
    points = [point for repro in {state.repro for state in history.states} for point in history.refs_of(repro)]
    assert len(points) == sum(line["type"] == "result" for line in lines) == 38
    assert len({history.result(point).verdict for point in points}) == 9
    assert all(history.source(point) and "not in the results" not in history.log_note(point) for point in points)


def test_the_commands_give_the_same_answers(old):
    [line] = ask(old, "log", "lib/fuse::fused")["timelines"]
    assert [change["kind"] for change in line["changes"]] == ["first bad", "fixed", "regressed"]
    assert "the bug is back" in old.kernrepro("accept", "lib/fuse", "--yes").stdout
    assert old.kernrepro("dashboard").returncode == 0
    page = (old.path / "site" / "repros" / "lib--fuse.html").read_text(encoding="utf-8")
    assert "Traceback (most recent call last)" in page and "import kernlib" in page


def verdicts_of(run):
    lines = map(json.loads, run.read_text().splitlines())
    return {(r["repro"], r["case"]): r["verdict"] for r in lines if r["type"] == "result" and r["stack"] == "cpu"}


@pytest.mark.parametrize("release", ["1.0", "2.0"])
def test_a_new_run_gives_the_verdicts_that_the_project_recorded(old, release):
    old.write("site/kernlib.py", f"BROKEN = {release == '1.0'}")
    old.write("site/kernlib-0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: kernlib\nVersion: {release}\n")
    recorded = verdicts_of(next(old.path.glob(f"results/*with_{release}.jsonl")))
    if release == "2.0":  # The header has accepted the fix since that run.
        recorded["lib/fuse", "fused"] = "pass"
    before = {path: path.read_bytes() for path in old.path.glob("results/*.jsonl")}
    assert old.pytest(env={"KERNLIB_PYTHON": sys.executable, "KERNLIB_PATH": str(old.path / "site")}).returncode == 1
    [new] = set(old.path.glob("results/*.jsonl")) - set(before)
    assert verdicts_of(new) == recorded and len(recorded) == 12
    assert all(path.read_bytes() == content for path, content in before.items())
    assert load(old.path / "results").problems == []
