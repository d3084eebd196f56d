"""One library's bug through four releases, run by the real engine, and what the queries make of it."""

import json
import shutil
import venv
from importlib import resources

import jsonschema
import pytest

from pytest_kernrepro.history import lines
from support.nights import ask
from support.project import Project

SCHEMA = json.loads((resources.files("pytest_kernrepro") / "schemas" / "result.schema.json").read_text())
HEADER = """
    dependencies = ["kernlib"]
    [tool.kernrepro]
    title = "kernlib cannot fuse"
    url = "https://example.org/issues/1"
    [tool.kernrepro.cases]
    fused = {}
    eager = { args = ["--eager"], role = "workaround" }
    [[tool.kernrepro.xfail]]
    raises = "RuntimeError"
    match = "cannot fuse"
"""
BODY = """
    import sys, kernlib
    if "--eager" not in sys.argv and kernlib.BROKEN:
        raise RuntimeError(f"cannot fuse {object()}")
"""


def install(project, version, broken):
    project.write("lib/kernlib.py", f"BROKEN = {broken}  # {version}\n")
    project.write("lib/kernlib.dist-info/METADATA", f"Metadata-Version: 2.1\nName: kernlib\nVersion: {version}\n")
    shutil.rmtree(project.path / "lib" / "__pycache__", ignore_errors=True)


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("story"))
    venv.create(project.path / "bare", symlinks=True)
    stack = {"vendor": "cpu", "python": f"{project.path}/bare/bin/python", "env": {"PYTHONPATH": f"{project.path}/lib"}}
    project.matrix(f"cpu: {json.dumps(stack)}\ngone: {{vendor: cpu, python: /no/such/python}}")
    project.repro("lib/fuse", BODY, HEADER)
    project.repro("aborts", "import os; os.abort()", "[[tool.kernrepro.xfail]]\nsignal = 'SIGABRT'")
    project.repro("elsewhere", "raise SystemExit(77)")
    for version, broken in (("1.0", True), ("1.1", True), ("2.0", False), ("2.1", True)):
        install(project, version, broken)
        project.pytest(f"--kernrepro-run-id=with-{version}", device="cpu,gone" if version == "1.0" else "cpu")
    return project


def test_log_names_the_builds_where_it_was_fixed_and_came_back(story):
    [line] = ask(story, "log", "repros/lib/fuse.py::fused")["timelines"]
    assert [(c["kind"], c["after"]["run"], c["components"]) for c in line["changes"]] == [
        ("first bad", "with-1.0", []),
        ("fixed", "with-2.0", [{"name": "kernlib", "before": "1.1", "after": "2.0"}]),
        ("regressed", "with-2.1", [{"name": "kernlib", "before": "2.0", "after": "2.1"}]),
    ]
    assert [line["first_bad_build"], line["first_fixed_build"]] == [c["after"]["build"] for c in line["changes"][:2]]


def test_diff_says_which_upgrade_is_safe(story):
    [safe] = ask(story, "diff", "with-1.1", "with-2.0")["comparisons"]
    assert safe["unneeded_workarounds"] == [{"repro": "lib/fuse", "case": "eager"}]
    assert ask(story, "diff", status=1)["worse"]


def test_status_shows_the_stack_that_never_answered(story):
    cpu, gone = ask(story, "status")["stacks"]
    assert (cpu["stale"], cpu["run"]["whole"], gone["stale"]) == (False, True, True)
    assert "/no/such/python" in gone["error"]


def test_a_log_that_differs_only_in_an_address_is_stored_once(story):
    texts = [path.read_text() for path in (story.path / "results" / "texts").glob("*/*")]
    assert sum("RuntimeError: cannot fuse <object object at 0x" in text for text in texts) == 1


def test_the_schema_holds_for_every_line_and_names_every_field(story):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    validator = jsonschema.Draft202012Validator(SCHEMA)
    written = [
        json.loads(line) for path in story.path.glob("results/*.jsonl") for line in path.read_text().splitlines()
    ]
    assert {line["type"] for line in written} == {"run", "build", "stack", "script", "result", "end"}
    for line in written:
        validator.validate(line)
        assert line.keys() - {"type"} <= SCHEMA["$defs"][line["type"]]["properties"].keys()
        assert line.get("observation", {}).keys() <= SCHEMA["$defs"]["observation"]["properties"].keys()
    for kind, fields in lines.FIELDS.items():
        assert fields.keys() <= SCHEMA["$defs"][kind]["properties"].keys()
    assert not validator.is_valid({**written[-2], "verdict": "green"})


def test_a_mended_header_leaves_no_error_behind(story, project):
    shutil.copy(story.path / "matrix.yaml", project.path)
    for header, expected in (("[tool.kernrepro]\ntimeuot = 1", ("header", "error")), ("", ("default", "pass"))):
        project.repro("typo", "pass", header)
        project.pytest()
        assert [(r["case"], r["verdict"]) for r in ask(project, "status")["results"]] == [expected]


def test_real_shards_are_one_run_once_they_meet(story, project):
    def shard(number):
        options = (f"--kernrepro-shard={number}/2", "--kernrepro-run-id=job-7")
        story.pytest(*options, f"--kernrepro-results={project.path}/node{number}")
        return f"node{number}"

    assert ask(project, "merge", shard(2), status=1)["runs"][0]["missing_shards"] == ["1/2"]
    [run] = ask(project, "merge", shard(1))["runs"]
    assert (run["id"], run["results"], run["whole"]) == ("job-7", 4, True)


def test_a_run_of_some_cases_is_not_called_unfinished(story, project):
    story.pytest("-k", "aborts", f"--kernrepro-results={project.path}/results")
    [stack] = ask(project, "status")["stacks"]
    assert (stack["run"]["whole"], stack["run"]["gaps"]) == (False, "")
