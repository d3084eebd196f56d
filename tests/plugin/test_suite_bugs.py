"""A suite that knows nothing of us: its failures as bugs, its xfail file, and its skip marks."""

import json
import re
import shlex
import sys

import pytest

from support.releases import BROKEN, SOUND, install

FUSE = """
import pytest
import acmecc

@pytest.mark.parametrize("size", [4, "it's $HOME"])
def test_fuse(size):
    acmecc.fuse()

def test_plain():
    assert acmecc.fuse
"""
MANY = """
import pytest

@pytest.mark.parametrize("rank", range(1, {count} + 1))
def test_tile(rank):
    raise ValueError(f"no tile for {{(8,) * rank}} in tensor<{{rank}}x4xf16> at {{object()}}")
"""
SKIPPED = """
import pytest

pytestmark = pytest.mark.skipif("os.sep == '/'", reason="issue 12: wrong on this vendor")

@pytest.mark.parametrize("size", [1, 2])
def test_sum(size):
    assert size == 1

@pytest.mark.skip("takes a day")
def test_slow():
    raise SystemExit(3)
"""
SKIP_LIST = """
import pytest

def pytest_collection_modifyitems(items):
    for item in items:
        if item.name == "test_listed":
            item.add_marker(pytest.mark.skip(reason="issue 13: in the skip list"))
"""
ENTRY = '[[xfail]]\ntitle = "No fusing"\ncases = ["{}tests/test_fuse.py::test_fuse*"]\nmatch = "cannot fuse"\n'


@pytest.fixture
def project(project):
    project.write("pytest.ini", "[pytest]\naddopts = --strict-markers\n")
    install(project.path / "site", "1.0", BROKEN)
    env = {"PYTHONPATH": str(project.path / "site"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1, "PYTHONDONTWRITEBYTECODE": 1}
    project.matrix(f"cpu: {json.dumps({'vendor': 'cpu', 'env': env})}")
    project.write("tests/test_fuse.py", FUSE)
    return project


def run(project, *args):
    done = project.kernrepro("run", "tests", "--device=cpu", *args)
    return done.returncode, done.stdout


@pytest.mark.parametrize("workers", [[], pytest.param(["-n2"], marks=pytest.mark.heavy)])
def test_many_red_tests_read_as_few_bugs_with_one_report_each(project, workers):
    project.write("tests/ops/test_one.py", MANY.format(count=6))
    project.write("tests/ops/test_two.py", MANY.format(count=3))
    status, said = run(project, "--junitxml=out.xml", *workers)
    assert status == 1 and "11 red tests: 2 bugs" in said and "11 failed, 1 passed" in said
    assert re.findall(r"^\d\. (.*)", said, re.MULTILINE) == ["9 fail on cpu: ValueError", "2 fail on cpu: RuntimeError"]
    assert said.count("\n  rerun ") == said.count("\nFAILED ") == 2
    assert (project.path / "out.xml").read_text().count("<failure") == 11


@pytest.mark.heavy
def test_the_capture_command_names_the_test_whatever_its_id_holds(project):
    status, said = run(project, "-k", "HOME")
    words = shlex.split(re.search(r"^   capture +(.*)", said, re.MULTILINE)[1])
    assert words[:6] == ["kernrepro", "capture", "--device", "cpu", "--", "python"]
    listed = project.run(sys.executable, *words[6:], "--co", "-q", env={"PYTHONPATH": "site"})
    assert listed.stdout.startswith("tests/test_fuse.py::test_fuse[it's $HOME]\n\n1 test collected")


@pytest.mark.heavy
def test_a_suite_goes_from_red_through_known_to_fixed(project):
    assert run(project)[0] == 1
    assert project.kernrepro("accept", "--yes").returncode == 0
    path = project.path / "kernrepro-xfail.toml"
    assert 'cases = ["tests/test_fuse.py::test_fuse[*]"]' in path.read_text()
    assert (project.path / "tests/test_fuse.py").read_text() == FUSE
    status, said = run(project)
    assert status == 0 and "1 known bug, in 2 tests" in said
    assert len({result["bug"] for result in project.results() if result["verdict"] == "xfail"}) == 1
    assert project.kernrepro("lint").returncode == 0
    install(project.path / "site", "1.1", SOUND)
    status, said = run(project)
    assert status == 1 and "1. 2 fixed on cpu" in said
    assert project.kernrepro("accept", "--yes").returncode == 0
    assert 'acmecc = ">=1.1"' in path.read_text()
    assert run(project)[0] == 0


@pytest.mark.heavy
def test_the_matrix_can_name_the_file_and_the_commands_see_its_entries(project):
    project.write("kernrepro-xfail.toml", "this nearer file is not read")
    project.write("ci/known.toml", ENTRY.format("../") + 'url = "https://example.org/7"\n')
    project.write("matrix.yaml", (project.path / "matrix.yaml").read_text() + "\nxfail: ci/known.toml\n")
    status, said = run(project)
    assert status == 0 and "1. 2 xfail on cpu: No fusing https://example.org/7" in said
    checked = json.loads(project.kernrepro("check", "tests/test_fuse.py", "--device=cpu", "--json").stdout)
    assert (checked["outcome"], checked["case"]) == ("bug", "test_fuse[4]")
    assert project.kernrepro("report", "tests/test_fuse.py", "--device=cpu", "--out=post").returncode == 0
    post = "".join(path.read_text() for path in project.path.glob("post/*.md"))
    assert "No fusing" in post and "https://example.org/7" in post


def test_a_mistake_in_the_file_stops_the_run_with_its_line(project):
    project.write("kernrepro-xfail.toml", ENTRY.format("").replace("match", "mach"))
    done = project.kernrepro("run", "tests", "--device=cpu")
    assert done.returncode == 4 and "kernrepro-xfail.toml:4: unknown key 'mach'" in done.stderr
    assert not (project.path / "results").exists()


@pytest.mark.parametrize("workers", [[], pytest.param(["-n2"], marks=pytest.mark.heavy)])
def test_unskip_runs_only_the_tests_of_the_chosen_marks_and_stays_out_of_history(project, workers):
    project.write("tests/test_skipped.py", SKIPPED)
    project.write("tests/test_list.py", "def test_listed(): pass\n")
    project.write("tests/conftest.py", SKIP_LIST)
    status, said = run(project, "--unskip=^issue", *workers)
    assert status == 1 and "1 failed, 2 passed" in said
    assert '"issue 12: wrong on this vendor" on cpu: 1 pass, 1 fail\n' in said
    assert "These now pass:\n    tests/test_skipped.py::test_sum[1]\n" in said
    assert '"issue 13: in the skip list" on cpu: 1 pass, so none of them needs the mark there' in said
    assert "has no results yet" in project.kernrepro("status").stderr
    assert run(project, "--unskip=issue 13", *workers)[0] == 0
    assert run(project, "--unskip=issue 14", *workers)[0] == 5
