"""Corrects the result of a test for what only a test file can mean."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pytest_kernrepro.engine.testfiles import WHOLE_FILE, OneTest
from pytest_kernrepro.guest.hooks.testing import EXPECTED_FAILURE
from pytest_kernrepro.model import Observation, Repro, Result
from pytest_kernrepro.rules import signature, verdict

if TYPE_CHECKING:
    from pytest_kernrepro.engine.runner import Runner


def expected_failure(seen: Observation | None) -> str | None:
    """The reason that the test's own `xfail` gives for this failure, or None if the test did not expect it."""
    found = seen and re.search(rf"^{re.escape(EXPECTED_FAILURE)} ?(.*)", seen.log, re.MULTILINE)
    return found[1] if found else None


def as_test_result(result: Result, repro: Repro) -> Result:
    """Honour the test's own `xfail`, unless an entry names the test. Collecting a file proves nothing."""
    if result.case == WHOLE_FILE and result.verdict in ("pass", "fixed"):
        reason = "pytest could not list this file's tests at first, and could the next time, so none ran: run it again"
        return replace(result, verdict="error", reason=reason)
    why = expected_failure(result.observation)
    if why is None or result.observation is None or result.observation.fault:
        return result
    is_named = result.entry is not None and bool(repro.entries[result.entry].cases)
    if result.verdict in ("fail", "changed", "error") and not is_named:
        reason = f"the test's own xfail mark expects this{why and ': '}{why}"
        return replace(result, verdict="xfail", reason=reason, entry=None, expected="", varies=False)
    return replace(result, declared_flaky=True) if result.verdict == "flaky" else result


class FileWideEntries:
    """Knows which entries of one file still show on one stack, among those that name no test.

    Such an entry says that the bug is somewhere in the file. While one test shows it, another that passes is no fix.
    """

    def __init__(self, repro: Repro, tests: Sequence[OneTest]) -> None:
        self._repro = repro
        self._tests = tests
        self._may_not_apply = len(tests) > 1 and any(not entry.cases for entry in repro.entries)
        #: For each build, what one run of each test showed. A test is run only when an answer needs it.
        self._seen: dict[tuple[str | None, str], Observation | None] = {}

    def corrected(self, result: Result, test: OneTest, runner: Runner) -> Result:
        """Return the result, with `pass` for a `fixed` whose every bug still shows in another test."""
        if result.observation and not result.observation.clean:
            self._seen[result.build, test.name] = result.observation
        if result.verdict == "error" and result.observation and result.observation.clean and self._may_not_apply:
            return replace(result, reason=f"{result.reason}. If this test never had the bug, give the entry `cases`")
        if result.verdict != "fixed" or runner.last_profile is None:
            return result
        self._seen[result.build, test.name] = None
        showing = ""
        for each in verdict.expected_failures(self._repro, test, runner.last_profile.build, runner.stack.name):
            if each.fixed or each.entry.flaky or not each.visible:
                continue
            showing = "" if each.entry.cases else self._test_that_shows(each, result.build, runner)
            if not showing:
                return replace(result, entry=each.index, expected=signature.describe(each.entry.signature))
        reason = f"the known failure shows in {showing}, and not in this test: name the failing tests in `cases`"
        return replace(result, verdict="pass", reason=reason, entry=None, expected="")

    def _test_that_shows(self, known: verdict.ExpectedFailure, build: str | None, runner: Runner) -> str:
        for test in sorted(self._tests, key=lambda test: (build, test.name) not in self._seen):
            if (build, test.name) not in self._seen:
                self._seen[build, test.name] = runner.observe(self._repro, test)
            seen = self._seen[build, test.name]
            if seen and verdict.judge(seen, [known]).verdict == "xfail":
                return test.name
        return ""
