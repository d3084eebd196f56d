"""Gathers how tests ended, and ends the case as a script with that outcome would end."""

from __future__ import annotations

import os
import sys
from types import TracebackType
from typing import Any, Generator, NoReturn

from ... import wire
from ...case import notes

_FRAMEWORKS = ("_pytest", "pytest", "pluggy", "unittest", "importlib", __name__.partition(".")[0])


class Outcomes:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.passed = 0
        self.failures: list[BaseException] = []
        self.skips: list[str] = []
        #: The failures that the tests' own marks expect, each with the mark's reason.
        self.expected: list[tuple[BaseException, str]] = []
        #: How many of the failures are only tests that passed against their marks.
        self.unexpected_passes = 0

    def passed_unexpectedly(self, reason: str) -> None:
        self.unexpected_passes += 1
        self.failures.append(AssertionError(f"the test passed, though it is marked as failing: {reason}"))

    def not_collected(self, error: BaseException) -> None:
        """Record the exception of a test file or a conftest, without pytest's wrapping."""
        if type(error).__name__ in ("CollectError", "ConftestImportFailure"):
            error = error.__cause__ or error.__context__ or error
        if isinstance(error, SyntaxError) or type(error).__name__ == "Failed":  # such as a wrong `parametrize`
            notes.note(fault=f"pytest cannot collect the tests: {type(error).__name__}: {error}"[:600])
        self.failures.append(error)

    def require_no_failure(self) -> None:
        if not self.failures:
            return
        if self.unexpected_passes == len(self.failures) and os.environ.get("KERNREPRO_MODE") == "compile":
            skip("the test is marked as failing, and compiling alone does not show its failure")
        fail(self.failures[0])


def pytest_plugin(pytest: Any, outcomes: Outcomes) -> Any:
    """Return a plugin that records each report in `outcomes`. It uses only hooks that pytest 6 has."""

    class Recorder:
        def __init__(self) -> None:
            self._raised: BaseException | None = None

        @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
        def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
            yield  # only now does `call` hold what a unittest method raised
            self._raised = call.excinfo.value if call.excinfo else None

        def pytest_runtest_logreport(self, report: Any) -> None:
            raised, self._raised = self._raised, None
            _record(outcomes, report, raised)

        def pytest_exception_interact(self, call: Any, report: Any) -> None:
            if report.when == "collect":
                outcomes.not_collected(call.excinfo.value)

        def pytest_collectreport(self, report: Any) -> None:
            if report.skipped:
                outcomes.skips.append(_skip_reason(report))

    return Recorder()


def _record(outcomes: Outcomes, report: Any, raised: BaseException | None) -> None:
    reason = getattr(report, "wasxfail", None)
    if report.skipped and reason is not None and raised is not None and "[NOTRUN]" not in reason:
        outcomes.expected.append((raised, reason))
    elif report.skipped:
        outcomes.skips.append(_skip_reason(report) if reason is None else f"the test is marked as failing: {reason}")
    elif report.failed and report.longreprtext.startswith(("[XPASS(strict)]", "Unexpected success")):
        outcomes.passed_unexpectedly(report.longreprtext)
    elif report.failed and type(raised).__name__ == "Failed" and str(raised).startswith("Unexpected success"):
        outcomes.passed_unexpectedly(str(raised))
    elif report.failed:
        outcomes.failures.append(raised or AssertionError(report.longreprtext))
    elif report.passed and report.when == "call":
        outcomes.passed += 1


def _skip_reason(report: Any) -> str:
    text = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
    return f"the test skips itself: {text[len('Skipped: ') :] if text.startswith('Skipped: ') else text}"


def _is_usage_error(error: BaseException) -> bool:
    """Return whether pytest raised this about the project, as it does for a fixture that does not exist."""
    return type(error).__name__ in ("FixtureLookupError", "UsageError", "CollectError", "Exit") and (
        type(error).__module__.partition(".")[0] in ("_pytest", "pytest")
    )


def fail(error: BaseException) -> NoReturn:
    """Raise a test's exception again, so that it ends the case with Python's own traceback of the test's frames."""
    if isinstance(error, SystemExit):
        if error.code:
            raise error
        give_up("the test ended the process with `sys.exit(0)`, which pytest counts as a failure: use `pytest.skip`")
    if _is_usage_error(error):
        name = getattr(error, "argname", None)
        problem = f"there is no fixture {name!r}" if name else str(error).rpartition("error: ")[2].strip()
        give_up(f"pytest could not run the test ({problem}): list any plugin that it needs in the stack's `packages`")
    kept: list[TracebackType] = []
    entry = error.__traceback__
    while entry is not None:
        if str(entry.tb_frame.f_globals.get("__name__")).partition(".")[0] not in _FRAMEWORKS:
            kept.append(entry)
        entry = entry.tb_next
    for each in reversed(kept):
        entry = TracebackType(entry, each.tb_frame, each.tb_lasti, each.tb_lineno)
    raise error.with_traceback(entry)


def skip(reason: str) -> NoReturn:
    """End the case as `skip`. The host takes the last line of the log as the reason."""
    print(f"\n{' '.join(reason.split())}", file=sys.stderr, flush=True)
    raise SystemExit(wire.EXIT_SKIP)


def give_up(reason: str) -> NoReturn:
    """End the case as `error`."""
    notes.note(fault=" ".join(reason.split())[:600])
    raise SystemExit(1)
