"""`kernrepro check`, alone and under a real `git bisect run`."""

import json
import re
import shutil
import sys

import pytest

SKIP = "__import__('pytest').skip()"
HEADER = "[[tool.kernrepro.xfail]]\nraises = 'ValueError'\nmatch = 'bad layout'"
GOOD, BUG, OTHER = "pass", "raise ValueError('bad layout')", "raise ValueError('half-written commit')"


@pytest.mark.parametrize(
    ("body", "outcome", "status"),
    [(GOOD, "gone", 0), (BUG, "bug", 1), (OTHER, "other", 125), ("exit(77)", "error", 125)],
)
def test_only_the_same_bug_gives_1(project, body, outcome, status):
    project.repro("bug", body, HEADER)
    done = project.kernrepro("check", "bug", "--device=cpu", "--json")
    assert (json.loads(done.stdout)["outcome"], done.returncode) == (outcome, status)


@pytest.mark.parametrize(
    ("other_test", "cases", "verdict", "outcome", "status"),
    [
        pytest.param(BUG, "", "pass", "error", 125, id="another test shows it"),
        pytest.param(SKIP, "", "pass", "error", 125, id="another test is skipped"),
        pytest.param("assert len('b')", "", "fixed", "gone", 0, id="no test shows it"),
        pytest.param(BUG, "\ncases = ['test_*']", "fixed", "gone", 0, id="the entry names the test"),
    ],
)
def test_a_passing_test_is_gone_only_where_pytest_says_fixed(project, other_test, cases, verdict, outcome, status):
    project.repro("bug", f"def test_a():\n    assert len('a')\ndef test_b():\n    {other_test}\n", HEADER + cases)
    project.pytest("-k", "test_a")
    (result,) = project.results()
    done = project.kernrepro("check", "bug", "--case=test_a", "--device=cpu", "--json")
    answer = json.loads(done.stdout)
    assert (result["verdict"], answer["outcome"], done.returncode) == (verdict, outcome, status)
    assert answer["reason"] == result.get("reason", "")
    where = "may be in test_b, which was skipped" if other_test == SKIP else "shows in test_b"
    assert (where in answer["reason"]) == (verdict == "pass")


def test_a_test_that_failed_before_is_fixed_though_another_is_skipped(project):
    test_a = f"def test_a():\n    if os.environ.get('BROKEN'): {BUG}\n"
    project.repro("bug", f"import os\n{test_a}def test_b():\n    {SKIP}\n", HEADER)
    for broken, verdict in (("1", "xfail"), ("", "fixed")):
        project.pytest("-k", "test_a", env={"BROKEN": broken})
        assert [result["verdict"] for result in project.results()] == [verdict]


@pytest.mark.parametrize("arguments", [["nowhere.py"], ["bug", "--what"]])
def test_a_mistake_on_the_command_line_is_not_taken_for_the_bug(project, arguments):
    project.repro("bug", BUG, HEADER)
    done = project.kernrepro("check", *arguments, "--device=cpu")
    assert done.returncode == 125 and "Traceback" not in done.stderr


def test_a_plain_script_is_told_the_options_that_follow_its_failure(project):
    project.write("plain.py", BUG)
    done = project.kernrepro("check", "plain.py", "--device=cpu")
    assert done.returncode == 125 and "pass --raises=ValueError --match='bad layout'" in done.stdout
    assert project.kernrepro("check", "plain.py", "--device=cpu", "--match=bad layout").returncode == 1


def test_a_commit_that_does_not_build_is_skipped(project):
    project.matrix("tree: {vendor: cpu, setup: 'false'}")
    project.repro("bug", BUG, HEADER)
    assert project.kernrepro("check", "bug", "--device=tree").returncode == 125


@pytest.mark.heavy
def test_a_flaky_bug_is_never_gone_unless_runs_says_when(project):
    counter = project.write("count", "")
    body = f"open({str(counter)!r}, 'a').write('x')\nif len(open({str(counter)!r}).read()) % 3 == 0: {BUG}"
    project.repro("bug", body, HEADER)
    done = project.kernrepro("check", "bug", "--device=cpu")
    assert done.returncode == 125 and "--runs" in done.stdout
    assert project.kernrepro("check", "bug", "--device=cpu", "--runs=4").returncode == 1


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
@pytest.mark.parametrize(
    ("history", "options"),
    [
        pytest.param([BUG, BUG, OTHER, BUG, GOOD, GOOD], ["--invert"], id="fix"),
        pytest.param([GOOD, GOOD, OTHER, GOOD, BUG, BUG], [], id="breakage", marks=pytest.mark.heavy),
    ],
)
def test_git_bisect_run_steps_round_a_commit_that_fails_otherwise(project, history, options):
    project.matrix(f"tree: {{vendor: cpu, env: {{PYTHONPATH: {project.path}/src}}}}")
    project.repro("bug", "import compiler", HEADER)
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
    project.run(*git, "init")
    for number, body in enumerate(history):
        project.write("src/compiler.py", f"{body}  # {number}\n")
        project.run(*git, "add", "src")
        project.run(*git, "commit", "-m", f"change {number}")
    project.run(*git, "bisect", "start", "HEAD", "HEAD~5")
    check = [sys.executable, "-m", "pytest_kernrepro", "check", "bug", "--device=tree", *options]
    done = project.run(*git, "bisect", "run", *check, env={"LC_ALL": "C"})
    assert done.returncode == 0 and "another failure" in done.stdout
    assert re.search(r"is the first '?bad'? commit\n(.*\n)+ +change 4\n", done.stdout)
