"""A project's tests run with its own configuration, and a folder of them is a suite."""

import json
import sys
import textwrap
import venv

import pytest

from support.far_sides import program
from support.project import Project
from support.suites import Suite

NO_PLUGINS = "PYTEST_DISABLE_PLUGIN_AUTOLOAD: '1'"
NOTEBOOK = {"nbformat": 4, "cells": [{"cell_type": "code", "source": ["import pytest\n", "def test_cell(): pass\n"]}]}
LIBRARY = {
    "pyproject.toml": """
        [tool.pytest.ini_options]
        pythonpath = ["src"]
        python_files = ["check_*.py"]
        addopts = "-m 'not slow' --strict-markers"
        markers = ["slow"]
        filterwarnings = ["error"]
    """,
    "src/shapes/__init__.py": "SIDES = 4\n",
    "sizes.txt": "4",
    "tests/conftest.py": """
        import pytest
        collect_ignore = ["check_ignored.py"]

        @pytest.fixture(params=[3, 4])
        def sides(request): return request.param
    """,
    "tests/ops/check_shapes.py": """
        import pathlib, warnings
        import pytest, shapes

        def test_sides(sides): assert sides <= shapes.SIDES
        def test_folder(): assert pathlib.Path("sizes.txt").read_text() == "4"
        def test_warns(): warnings.warn("old")

        @pytest.mark.slow
        def test_slow(): pass
    """,
    "tests/check_main.py": """
        import unittest
        class T(unittest.TestCase):
            def test_one(self): pass
        if __name__ == "__main__":
            unittest.main()
    """,
    "tests/check_ignored.py": "def test_never(): raise KeyError\n",
    "tests/make_data.py": "raise SystemExit('this is no test')\n",
    "tests/bug.py": "# /// script\n# [tool.kernrepro]\n# title = 'has a header'\n# ///\nprint(1)\n",
}
ASKS_ABOUT_FILES = """
import pytest

@pytest.hookimpl(tryfirst=True)
def pytest_ignore_collect(collection_path):
    with open("asked", "a") as file:
        print(collection_path.name, file=file)
"""
RIGHT = {
    "ops/check_shapes::test_sides[3]": "pass",
    "ops/check_shapes::test_sides[4]": "pass",
    "ops/check_shapes::test_folder": "pass",
    "ops/check_shapes::test_warns": "fail",
    "check_main::T::test_one": "pass",
    "bug::default": "pass",
}


def library(path, stack=""):
    project = Project(path)
    (path / "pytest.ini").unlink()
    project.matrix(f"cpu: {{vendor: cpu, env: {{{NO_PLUGINS}}}, {stack}}}")
    for name, text in LIBRARY.items():
        project.write(name, text)
    return project


def verdicts(project):
    return {name.removesuffix("[cpu]"): verdict for name, verdict in project.verdicts().items()}


def test_a_suite_runs_as_its_own_pytest_would_run_it(tmp_path):
    project = library(tmp_path)
    project.kernrepro("run", "tests", "--device=cpu")
    assert verdicts(project) == RIGHT


@pytest.mark.heavy
@pytest.mark.parametrize("options", [[], ["-n2"]], ids=["one", "workers"])
def test_pytest_runs_a_suite_on_the_stack_and_imports_none_of_it_itself(tmp_path, options):
    project = library(tmp_path)
    conftest = textwrap.dedent(LIBRARY["tests/conftest.py"]) + "import os\nassert os.environ['KERNREPRO_MODE']\n"
    project.write("tests/conftest.py", conftest + "def pytest_addoption(parser): parser.addoption('--own')\n")
    project.write("pyproject.toml", LIBRARY["pyproject.toml"].replace("--strict-markers", "--strict-markers --own=1"))
    project.pytest("tests", *options)
    assert verdicts(project) == RIGHT


def test_a_suites_own_options_reach_the_stacks_pytest(tmp_path):
    project = library(tmp_path)
    project.write("own/conftest.py", "def pytest_addoption(parser): parser.addoption('--device', default='cuda')\n")
    project.write("own/check_it.py", "def test_it(request): raise KeyError(request.config.option.device)\n")
    done = project.kernrepro("run", "own", "--device=cpu", "--kernrepro-suite-args=--device 'my card'")
    assert project.results()[0]["observation"]["message"] == "'my card'"
    assert "-m pytest own/check_it.py::test_it --device 'my card'" in done.stdout
    assert "--kernrepro-suite-args" in project.kernrepro("run", "own", "--quick").stderr
    assert "No closing quotation" in project.kernrepro("run", "own", "--kernrepro-suite-args='").stderr


def behind_a_launcher(*mounts):
    launcher = [program("bwrap"), "--dev-bind", "/", "/", *map(str, mounts)]
    return f"python: {sys.executable}, launcher: {json.dumps(launcher)}"


@pytest.mark.heavy
@pytest.mark.parametrize("is_there", [False, True], ids=["sent", "where it lies"])
def test_a_suite_behind_a_launcher(tmp_path, is_there):
    project = library(tmp_path, behind_a_launcher(*(() if is_there else ("--tmpfs", tmp_path))))
    project.write("tests/check_place.py", f"import os\ndef test_place(): assert os.getcwd() == {str(tmp_path)!r}\n")
    project.kernrepro("run", "tests", "--device=cpu")
    assert verdicts(project) == {**RIGHT, "check_place::test_place": "pass" if is_there else "fail"}


@pytest.mark.heavy
@pytest.mark.parametrize("options", [[], ["-n2"]], ids=["one", "workers"])
def test_a_suite_that_only_the_stacks_machine_has(tmp_path, options):
    for name in ("library", "far", "here"):
        (tmp_path / name).mkdir()
    library(tmp_path / "library")
    project = Project(tmp_path / "here")
    project.matrix(f"cpu: {{vendor: cpu, {behind_a_launcher('--bind', tmp_path / 'library', tmp_path / 'far')}}}")
    project.kernrepro("run", tmp_path / "far/tests", "-k", "not sides", "--device=cpu", *options)
    assert verdicts(project) == {name: verdict for name, verdict in RIGHT.items() if "sides" not in name}
    assert project.kernrepro("run", tmp_path / "far/none", "--device=cpu").returncode == 4


@pytest.mark.heavy
def test_a_stack_without_pytest_borrows_one_and_stays_as_it_is(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    project = library(tmp_path, f"python: {tmp_path}/bare/bin/python")
    project.kernrepro("run", "tests", "--device=cpu", env={"KERNREPRO_CACHE": str(tmp_path / "cache")})
    assert verdicts(project) == RIGHT
    assert not list(tmp_path.glob("bare/lib/*/site-packages/*"))


@pytest.mark.heavy
def test_tests_are_selected_by_pytests_own_ids(tmp_path):
    project = library(tmp_path)
    words = f"not 3 and not {tmp_path.parent.name}"  # The folders above the project are no keywords.
    project.kernrepro("run", "tests/ops/check_shapes.py::test_sides", "-k", words, "--device=cpu")
    assert verdicts(project) == {"check_shapes::test_sides[4]": "pass"}
    wrong = project.kernrepro("run", "tests/ops/check_shapes.py::test_none", "--device=cpu")
    assert wrong.returncode == 4
    assert "there is no test 'test_none'" in wrong.stdout + wrong.stderr


@pytest.mark.heavy
def test_each_file_of_a_folder_is_looked_at_once(tmp_path):
    suite = Suite(tmp_path)
    suite.write("tests/many/conftest.py", ASKS_ABOUT_FILES)
    for number in range(10):
        suite.write(f"tests/many/test_{number}.py", f"def test_{number}(): pass\n")
    assert list(suite.go().values()) == ["pass"] * 10
    assert (tmp_path / "asked").read_text().split() == [f"test_{number}.py" for number in range(10)]


@pytest.mark.heavy
def test_slow_imports_are_no_hang_and_a_slow_test_is(project):
    project.write("repros/_slow.py", "import time\ntime.sleep(7)\n")
    body = "import time, _slow\ndef test_quick(): pass\ndef test_hangs(): time.sleep(999)\n"
    project.repro("slow", body, "[tool.kernrepro]\ntimeout = 6\n[[tool.kernrepro.xfail]]\ncases = ['*s']\nhang = true")
    project.pytest()
    assert verdicts(project) == {"slow::test_quick": "pass", "slow::test_hangs": "xfail"}


@pytest.mark.heavy
def test_files_that_pytest_could_not_import_by_name(project):
    project.write("posted.v2.py", "def test_dotted(): pass\n")
    project.write("cells.ipynb", json.dumps(NOTEBOOK))
    project.kernrepro("run", "posted.v2.py", "cells.ipynb", "--device=cpu")
    assert {result["case"]: result["verdict"] for result in project.results()} == {
        "test_dotted": "pass",
        "test_cell": "pass",
    }


@pytest.mark.heavy
def test_a_folder_without_tests_runs_as_scripts_and_a_scratch_copy_keeps_its_own_status(project):
    own = project.repro("bug", "raise KeyError('boom')\n", "[[tool.kernrepro.xfail]]\nmatch = 'boom'")
    project.write("scratch/bug.py", own.read_text().replace("raise KeyError('boom')", "import json\njson.dumps(1)"))
    project.write("scratch/other.py", "print(1)\n")
    project.kernrepro("run", own, "--device=cpu")
    assert verdicts(project) == {"bug::default": "xfail"}
    project.kernrepro("run", "scratch", "--device=cpu")
    copy, other = sorted(result["repro"] for result in project.results())
    assert (copy[:4], other) == ("bug@", "other")
    project.kernrepro("run", "scratch/bug.py", "--device=cpu")
    assert [result["repro"] for result in project.results()] == [copy]
    rows = [line.split() for line in project.kernrepro("status").stdout.splitlines()]
    assert [row[2] for row in rows if row[:1] == ["bug::default"]] == ["xfail"]
