"""A `match` that would never finish ends in an error that says so, whichever command meets it."""

import sys

import pytest

from support.scripts import CLEAN

ENTRY = "[[tool.kernrepro.xfail]]\nmatch = '{}'"
#: The header is refused, because a run of one character shows what it does.
EVIDENT = r"stall: (\w+\s?)*$"
#: This takes forever on `stall`, and only there.
HIDDEN = r"torn tile|stall: ((ab)*)+c"
STALL = "stall: " + "ab" * 60
#: Prints the stall only with the variable set or a statement taken out, so only in a variant that a thread runs.
STALLS_IN_A_VARIANT = f"""
import os
os.environ.setdefault("LOUD", "")
print("torn tile" if os.environ.get("LOUD") == "" else "{STALL}", flush=True) or os.abort()
"""
IMPATIENT = "from pytest_kernrepro.rules import signature\nsignature.MATCH_TIME = 0.3\n"
COMMANDS = {
    "run": (["--device=cpu"], 1),
    "check": (["slow", "--device=cpu"], 125),
    "sweep": (["slow", "--device=cpu", "--env=LOUD=1,2,3", "--jobs=2"], 2),
    "reduce": (["slow", "--device=cpu", "--out=small.py", "--jobs=2"], 2),
    "triage": (["stall.log"], 0),
    "lint": ([], 1),
}


def said_by(project, command):
    project.write("stall.log", f"error: {STALL}!\n")
    arguments, status = COMMANDS[command]
    main = f"{IMPATIENT}from pytest_kernrepro.cli import main\nraise SystemExit(main())"
    done = project.run(sys.executable, "-c", main, command, *arguments, timeout=60)
    assert done.returncode == status and "Traceback" not in done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_a_regex_that_explodes_on_a_sample_is_refused_with_its_line(project, command):
    project.repro("slow", f"exit('{STALL}!')", ENTRY.format(EVIDENT))
    said = said_by(project, command)
    assert "slow.py:3" in said and "may never finish" in said


@pytest.mark.parametrize("command", ["check", "sweep", "reduce", "triage"])
def test_a_regex_that_explodes_only_on_the_output_is_stopped(project, command):
    body = STALLS_IN_A_VARIANT if command in ("sweep", "reduce") else f"exit('{STALL}')"
    project.repro("slow", body, ENTRY.format(HIDDEN))
    assert f"/{HIDDEN}/ did not finish in 0.3 s on this output: simplify the regex" in said_by(project, command)


def test_an_xdist_worker_stops_it_too(project):
    project.repro("slow", f"exit('{STALL}')", ENTRY.format(HIDDEN))
    project.repro("sound", CLEAN)
    project.write("conftest.py", IMPATIENT)
    assert "simplify the regex" in project.pytest("-n1", timeout=60).stdout
    assert project.verdicts() == {"slow::default[cpu]": "error", "sound::default[cpu]": "pass"}


def test_regexes_that_only_look_explosive_are_accepted(project):
    harmless = [r"(\d+,)+", r"\s*\w+\s*\w+\s+", r".*a.*b.*c.*d", r"a(?:.*\n)*b", r"(.|\n)*x", r"(\s+\w+)+"]
    harmless += [r"(ttg|tt)+\.", r"(, 0\.0){11}", r"(a)(\1b)*", r"(\d+\s*){8}x", r"[(]a[)]+"]
    for index, pattern in enumerate(harmless):
        project.repro(f"sound{index}", CLEAN, ENTRY.format(f"{pattern} torn tile"))
    assert project.kernrepro("lint").returncode == 0
