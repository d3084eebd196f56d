"""The verdict table, through pytest, and that the summary, exit status, JUnit and result file agree on it."""

import xml.etree.ElementTree as ET

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_kernrepro.model import Entry, Observation, Signature
from pytest_kernrepro.rules import verdict
from support.scripts import CLEAN, FLAKY, KNOWN, OPEN, OTHER, SICK, TABLE, counted

UNSTEADY = {
    "fails_once": ((OTHER, CLEAN), None, "flaky", "failure", 2),
    "fails_third_time": ((CLEAN, CLEAN, KNOWN), OPEN, "flaky", "failure", 3),
    "declared": ((OTHER, KNOWN), FLAKY, "flaky", "skipped", 2),
    "falls_sick": ((CLEAN, SICK), OPEN, "error", "error", 2),
}


@pytest.mark.parametrize("workers", [pytest.param("0", marks=pytest.mark.heavy), "2"])
def test_every_cell_of_the_table_and_all_reports_agree(project, workers):
    for name, (body, header, *_) in TABLE.items():
        project.repro(name, body, header)
    for name, (bodies, header, *_) in UNSTEADY.items():
        project.repro(name, counted(project, name, *bodies), header)
    done = project.pytest("-n", workers, "--junitxml=junit.xml")
    assert done.returncode == 1
    children = {
        case.get("classname").rpartition(".")[2]: next((c.tag for c in case if c.tag != "properties"), None)
        for case in ET.parse(project.path / "junit.xml").iter("testcase")
    }
    results = project.results()
    seen = {r["repro"]: (r["verdict"], children[r["repro"]], r.get("runs", 0)) for r in results}
    assert seen == {name: row[2:] for name, row in {**TABLE, **UNSTEADY}.items()}
    assert len(results) == len(seen)
    for word, tag in (("failed", "failure"), ("errors", "error")):
        assert f" {list(children.values()).count(tag)} {word}" in done.stdout.splitlines()[-1]


@pytest.mark.heavy
def test_exit_status(project):
    project.repro("known", KNOWN, OPEN)
    project.repro("declared", CLEAN, FLAKY)
    project.repro("gone", CLEAN, OPEN)
    assert project.pytest("-o", "kernrepro_strict_fixed=false").returncode == 0
    assert sorted(project.verdicts().values()) == ["fixed", "flaky", "xfail"]
    assert project.pytest("-k", "gone").returncode == 1
    assert project.pytest("-k", "known", "--runxfail").returncode == 1


def test_a_run_of_skips_is_red_and_says_why(project):
    project.repro("one", CLEAN, 'dependencies = ["no-such-package"]')
    done = project.pytest("-rs")
    assert done.returncode == 1
    assert "kernrepro: 1 skipped: needs no-such-package" in done.stdout
    assert "SKIPPED [1] repros/one.py:1: " in done.stdout


def test_a_red_report_shows_both_sides_and_a_command_that_works_without_us(project):
    body = """
        import os, sys
        print("noise\\n" * 500)
        raise ValueError(f"got {sys.argv[1]} and {os.environ['SWITCH']} on {os.environ['KERNREPRO_DEVICE']}")
    """
    cases = '[tool.kernrepro.cases]\nodd = { args = ["a b; $(touch x)"], env = { SWITCH = "it\'s" } }\n'
    project.repro("a dir/bug", body, cases + OPEN)
    report = project.pytest().stdout
    assert "expected  ArithmeticError with /by zero/" in report
    assert "observed  ValueError, in all 2 runs" in report
    assert "kernrepro accept" in report
    assert report.count("noise") < 5
    command = next(line for line in report.splitlines() if line.startswith("  rerun")).removeprefix("  rerun")
    assert "ValueError: got a b; $(touch x) and it's on cpu" in project.run("sh", "-c", command).stderr


def test_a_regex_that_never_finishes_costs_one_verdict(project):
    project.repro("slow", "exit('a' * 20000)", "[[tool.kernrepro.xfail]]\nmatch = 'a.*a.*a.*a.*b'")
    project.repro("sound", CLEAN)
    project.write("conftest.py", "from pytest_kernrepro.rules import signature\nsignature.MATCH_TIME = 0.3\n")
    assert "simplify the regex" in project.pytest().stdout
    assert project.verdicts() == {"slow::default[cpu]": "error", "sound::default[cpu]": "pass"}


signatures = st.sampled_from(
    [Signature(match=("a",)), Signature(exit=1), Signature(signal="SIGABRT"), Signature(hang=True)]
)
standings = st.lists(
    st.builds(verdict.ExpectedFailure, st.just(0), st.builds(Entry, signatures, flaky=st.booleans()), st.booleans())
)
endings = st.sampled_from([{"exit": 0}, {"exit": 1}, {"exit": 77}, {"signal": "SIGABRT"}, {"timed_out": True}])
observations = st.builds(
    lambda ending, log, fault: Observation(**ending, log=log, fault=fault),
    endings,
    st.sampled_from(["a", "b"]),
    st.sampled_from(["", "", "", "lost"]),
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(observations, min_size=3, max_size=3), standings, st.sampled_from(["", "sick"]))
def test_no_sequence_of_runs_makes_a_claim_it_has_not_earned(runs, expected, machine):
    judged, settled = [], None
    while settled is None:
        judged.append(verdict.judge(runs[len(judged)], expected, machine))
        settled = verdict.settle(judged, expected)
    used = runs[: len(judged)]
    if any(seen.fault for seen in used):
        assert settled.verdict == "error"
    if settled.verdict in ("pass", "fixed"):
        assert all(seen.clean for seen in used)
        assert (settled.verdict == "pass") == all(standing.fixed for standing in expected)
    if settled.verdict == "fixed":
        assert len(used) == 3 and not settled.known.entry.flaky
    if settled.verdict in ("xfail", "regressed"):
        known = settled.known.entry.signature
        assert all((not seen.clean or known.match == (seen.log,)) and seen.timed_out == known.hang for seen in used)
        assert known.match or not machine
        assert settled.known.fixed == (settled.verdict == "regressed")
    assert verdict.judge(runs[0], expected[::-1], machine).verdict == judged[0].verdict
