"""The commands, on one test of a test file. The stack `old` holds a toy compiler with a bug, and `new` a cured one."""

import json

import pytest

from support.releases import BROKEN, SOUND, install

pytestmark = pytest.mark.heavy

TESTS = """
import pytest
import acmecc

UNUSED = [1, 2, 3]

def test_plain():
    assert acmecc.fuse

@pytest.mark.parametrize("size", [4, 64])
def test_fuse(size):
    doubled = 2 * size
    if size > 8:
        acmecc.fuse()
"""
NEEDS_CONFTEST = "def test_fuse(compiler):\n    compiler.fuse()\n"
CONFTEST = "import acmecc, pytest\n@pytest.fixture\ndef compiler():\n    return acmecc\n"
HEADER = 'dependencies = ["acmecc"]\n'
ENTRY = '[[tool.kernrepro.xfail]]\nraises = "RuntimeError"\nmatch = "cannot fuse"\n'


@pytest.fixture
def project(project):
    stacks = []
    for name, version, body in (("old", "1.0", BROKEN), ("new", "1.1", SOUND)):
        install(project.path / name, version, body)
        env = {"PYTHONPATH": str(project.path / name), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        stacks.append(f"{name}: {json.dumps({'vendor': 'cpu', 'env': env})}")
    project.matrix("\n".join(stacks))
    return project


def run(project, stack, *paths):
    project.kernrepro("run", *paths, f"--device={stack}")
    return {result["case"]: result["verdict"] for result in project.results()}


def test_accept_records_the_failing_test_and_then_its_fix(project):
    script = project.repro("fuse", TESTS, HEADER)
    others = {"test_plain": "pass", "test_fuse[4]": "pass"}
    assert run(project, "old") == {**others, "test_fuse[64]": "fail"}
    assert project.kernrepro("accept", "--yes").returncode == 0
    assert 'cases = ["test_fuse[64]"]' in script.read_text()
    script.write_text(script.read_text().replace(', stack = "old"', ""))  # the entry left out the untried stack
    assert run(project, "old") == {**others, "test_fuse[64]": "xfail"}
    assert run(project, "new") == {**others, "test_fuse[64]": "fixed"}
    assert project.kernrepro("accept", "--yes").returncode == 0
    assert 'acmecc = ">=1.1"' in script.read_text()
    assert run(project, "new") == {**others, "test_fuse[64]": "pass"}


def test_an_entry_that_names_no_test_is_fixed_only_when_no_test_shows_it(project):
    project.repro("fuse", TESTS, HEADER + ENTRY)
    assert run(project, "old") == {"test_plain": "pass", "test_fuse[4]": "error", "test_fuse[64]": "xfail"}
    assert "give the entry `cases`" in project.results()[1]["reason"]  # that test does not reach the call
    assert run(project, "old", "fuse::test_plain") == {"test_plain": "pass"}
    assert run(project, "new")["test_fuse[64]"] == "fixed"


def test_add_records_the_first_failing_test(project):
    project.write("posted.py", TESTS)
    assert project.kernrepro("add", "posted.py", "--device=old").returncode == 0
    assert run(project, "old") == {"test_plain": "pass", "test_fuse[4]": "pass", "test_fuse[64]": "xfail"}


def test_check_and_bisect_follow_the_test_that_the_entry_names(project):
    project.repro("fuse", TESTS, f'{HEADER}{ENTRY}cases = ["test_fuse[6*"]')
    answers = [json.loads(project.kernrepro("check", "fuse", f"--device={s}", "--json").stdout) for s in ("old", "new")]
    assert [each["outcome"] for each in answers] == ["bug", "gone"]
    assert {each["case"] for each in answers} == {"test_fuse[64]"}
    found = project.kernrepro("bisect", "fuse", "--device=old,new")
    assert found.returncode == 0
    assert "new" in found.stdout.splitlines()[-1]
    wrong = project.kernrepro("check", "fuse", "--device=old", "--case=test_fuse[65]")
    assert "there is no test 'test_fuse[65]'" in wrong.stderr


def test_sweep_follows_a_test(project):
    project.repro("fuse", TESTS, HEADER)
    done = project.kernrepro("sweep", "fuse", "--device=old", "--json")
    assert json.loads(done.stdout)["case"] == "test_fuse[64]"


def test_reduce_keeps_the_test_and_drops_the_rest(project):
    project.repro("fuse", TESTS, HEADER)
    done = project.kernrepro("reduce", "fuse", "--device=old", "--good=new", "--out=small.py", "--case=test_fuse[64]")
    assert done.returncode == 0
    assert not any(word in (project.path / "small.py").read_text() for word in ("UNUSED", "test_plain", "doubled"))
    assert run(project, "old", "small.py")["test_fuse[64]"] == "fail"


def test_report_gives_the_command_for_the_test(project):
    project.repro("fuse", TESTS, HEADER)
    assert run(project, "old")["test_fuse[64]"] == "fail"
    assert project.kernrepro("report", "fuse", "--out=post").returncode == 0
    post = "".join(path.read_text() for path in project.path.glob("post/*.md"))
    assert "python -m pytest 'fuse.py::test_fuse[64]'" in post
    assert "cannot fuse" in post


def test_a_test_that_needs_its_conftest_is_not_copied_without_it(project):
    project.write("library/tests/conftest.py", CONFTEST)
    path = project.write("library/tests/test_fuse.py", NEEDS_CONFTEST)
    for command in (["add"], ["report", "--out=post"]):
        done = project.kernrepro(*command, path, "--device=old")
        assert done.returncode == 2
        assert "library/tests/conftest.py" in done.stderr.splitlines()[-1]
    assert not list(project.path.glob("repros/*"))
