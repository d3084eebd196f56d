"""Runs the pull-request check of docs/libraries.md, with the page's own matrix and workflow."""

import os
import re
import sys

import pytest
import yaml

from support.far_sides import program

TESTS = """
import pytest, torch, triton, triton.language as tl

@triton.jit
def fill(x_ptr, N: tl.constexpr):
    tl.store(x_ptr + tl.arange(0, N), 1.0)

@pytest.mark.parametrize("n", {sizes})
def test_fill(n):
    x = torch.zeros(n, device="cuda")
    fill[(1,)](x, n)
    assert x.sum() == n
"""


@pytest.fixture
def library(project, root):
    matrix, workflow = re.findall(r"(?s)```yaml\n(.*?)```", (root / "docs/libraries.md").read_text())
    project.write("matrix.yaml", matrix)
    project.write("pytest.ini", "[pytest]")
    return project, project.write(".github/workflows/kernels.yml", workflow)


def test_the_workflow_passes_actionlint(library):
    project, workflow = library
    assert project.run(program("actionlint"), workflow).returncode == 0


@pytest.mark.heavy
@pytest.mark.parametrize(("added", "status"), [(8, 0), (5, 1)], ids=["compiles", "fails"])
def test_the_check_fails_only_for_a_failure_that_the_change_brings(library, tmp_path_factory, added, status):
    project, workflow = library
    project.env = {name: value for name, value in project.env.items() if not name.startswith("GIT")}
    project.env["GIT_CONFIG_GLOBAL"] = os.devnull
    project.run("git", "init")
    for sizes in ([3, 4], [3, 4, added]):
        project.write("tests/test_fill.py", TESTS.format(sizes=sizes))
        project.run("git", "add", ".")
        project.run("git", "-c", "user.name=A", "-c", "user.email=a@example.org", "commit", "-m", "Fill")
    runner = tmp_path_factory.mktemp("runner")
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    env = {"RUNNER_TEMP": str(runner), "GITHUB_STEP_SUMMARY": str(runner / "summary.md"), "PATH": path}
    script = yaml.safe_load(workflow.read_text())["jobs"]["kernels"]["steps"][-1]["run"]
    assert project.run("bash", "-e", "-c", script, env=env).returncode == status
    summary = (runner / "summary.md").read_text()
    assert re.findall(r"\| fill \| newly fails \| 1 \| N=(\d)", summary) == ["5", "5"] * status
    assert summary.count("No listed kernel newly fails") == 2 * (1 - status)
