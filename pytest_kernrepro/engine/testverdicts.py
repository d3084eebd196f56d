"""Corrects the result of a test for what only a test file can mean."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from pytest_kernrepro.engine.oracle import Decision, Question
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.engine.testfiles import WHOLE_FILE, OneTest
from pytest_kernrepro.guest.wire import EXPECTED_FAILURE
from pytest_kernrepro.model import Entry, Observation, Repro, Result
from pytest_kernrepro.rules.signature import matches
from pytest_kernrepro.rules.verdict import Judgement


def own_xfail_reason(observed: Observation | None) -> str | None:
    """Return the reason that the test's own `xfail` gives for this failure, or None if the test did not expect it."""
    found = observed and re.search(rf"^{re.escape(EXPECTED_FAILURE)} ?(.*)", observed.log, re.MULTILINE)
    return found[1] if found else None


def as_test_result(result: Result, repro: Repro) -> Result:
    """Honour the test's own `xfail`, unless an entry names the test. Collecting a file proves nothing."""
    if result.case == WHOLE_FILE and result.verdict in ("pass", "fixed"):
        reason = "pytest could not list this file's tests at first, and could the next time, so none ran: run it again"
        return replace(result, verdict="error", reason=reason)
    why = own_xfail_reason(result.observation)
    if why is None or result.observation is None or result.observation.fault:
        return result
    is_named = result.entry is not None and bool(repro.entries[result.entry].cases)
    if result.verdict in ("fail", "changed", "error") and not is_named:
        reason = f"the test's own xfail mark expects this{why and ': '}{why}"
        return replace(result, verdict="xfail", reason=reason, entry=None, expected="", varies=False)
    return replace(result, declared_flaky=True) if result.verdict == "flaky" else result


class FileWideEntries:
    """Applies the entries that name no test to the tests of one file on one stack, for pytest and the commands.

    Such an entry says that the bug is somewhere in the file. While one test shows it, another that passes is no fix.
    """

    def __init__(self, tests: Sequence[OneTest]) -> None:
        self._tests = tests
        #: What each test did on each build, by id and name. A test is run only when an answer needs it.
        self._observed: dict[tuple[str, str], Observation] = {}

    def corrected(self, runner: Runner, question: Question, decision: Decision) -> Decision:
        """Return the decision, with `pass` for a `fixed` whose every bug may still be in another test."""
        is_only_test = all(test.name == question.case.name for test in self._tests)
        if is_only_test or all(entry.cases for entry in question.repro.entries):
            return decision
        settled, build = decision.settled, (question.probed or runner.probed).build.id
        self._observed[build, question.case.name] = decision.shown.observation
        if settled.verdict == "error" and decision.shown.observation.clean:
            settled = replace(
                settled, reason=f"{settled.reason}. If this test never had the bug, give the entry `cases`"
            )
        elif settled.verdict == "fixed":
            failed_before = any(run.plan.place for run in decision.runs)
            for known in (known for known in question.expected if known.is_fixed_by_clean_run):
                why = (
                    "" if known.entry.cases else self._doubt(known.entry, question.repro, build, runner, failed_before)
                )
                if not why:
                    return replace(decision, settled=Judgement("fixed", known))
            settled = Judgement("pass", reason=f"{why}: name the failing tests in `cases`")
        return replace(decision, settled=settled)

    def _doubt(self, entry: Entry, repro: Repro, build: str, runner: Runner, failed_before: bool) -> str:
        """Return why the bug may still be in another test, or ""."""
        doubt = ""
        for test in sorted(self._tests, key=lambda test: (build, test.name) not in self._observed):
            if (build, test.name) not in self._observed:
                self._observed[build, test.name] = runner.observe(repro, test)
            observed = self._observed[build, test.name]
            if matches(entry.signature, observed):
                return f"the known failure shows in {test.name}, and not in this test"
            if not (doubt or failed_before or observed.clean) and own_xfail_reason(observed) is None:
                doubt = f"the known failure may be in {test.name}, which was skipped or did not run to its end"
        return doubt
