"""Makes a failed test fail the case, in a script that runs its own tests and may drop their status."""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable

from ... import wire
from ...case import imports
from ...case.patch import wrap
from . import outcomes
from .outcomes import Outcomes

_settings: wire.OwnTestsSettings
_ended = Outcomes()
#: The names of the frameworks that the script has asked to run tests.
_started: set[str] = set()


def install(settings: wire.OwnTestsSettings) -> None:
    global _settings
    _settings = settings
    imports.after("pytest", lambda pytest: wrap(pytest, "main", functools.partial(_run_pytest, pytest)))
    imports.after("unittest", _watch_unittest)
    imports.after("doctest", lambda doctest: wrap(doctest.DocTestRunner, "run", _run_doctest))


def run_script(run: Callable[[], None], compile_script: Any) -> None:
    try:
        run()
    except SystemExit as ending:
        none_ran = _started and not _ended.passed and ending.code in (4, 5)  # pytest's statuses for that
        if ending.code and not none_ran:
            raise
    _ended.require_no_failure()
    if _ended.passed or not (_started or _settings["uncalled"]):
        return
    if not _started:
        outcomes.give_up("nothing calls this file's tests: call them, or remove `cases` so that each test is a case")
    if _ended.skips or _ended.expected:
        outcomes.skip(_ended.skips[0] if _ended.skips else "every test is marked as failing, and failed")
    outcomes.give_up("the script's own run of its tests found none to run: check their names and the run's options")


def _run_pytest(pytest: Any, main: Any, args: Any = None, plugins: Any = None, **more: Any) -> Any:
    _started.add("pytest")
    if _settings["drops_status"]:
        # Pytest's own style of traceback quotes whole functions, and a crash would lose captured output.
        args = ["--tb=native", "--capture=no", *(sys.argv[1:] if args is None else args)]
    return main(args, [*(plugins or ()), outcomes.pytest_plugin(pytest, _ended)], **more)


def _run_doctest(run: Any, runner: Any, test: Any, *args: Any, **kwargs: Any) -> Any:
    counts = run(runner, test, *args, **kwargs)
    if counts.failed:
        _ended.failures.append(AssertionError(f"the doctest of {test.name} failed"))
    return counts


def _watch_unittest(unittest: Any) -> None:
    """Record unittest's results. Pytest has a result object of its own, so no test is counted twice."""

    def watch(name: str, record: Callable[..., object]) -> None:
        def recording(method: Any, result: Any, /, *args: Any, **kwargs: Any) -> Any:
            record(*args, *kwargs.values())
            return method(result, *args, **kwargs)

        wrap(unittest.TestResult, name, recording)

    def count_pass(test: Any) -> None:
        _ended.passed += 1

    for name in ("startTestRun", "startTest"):
        watch(name, lambda *test: _started.add("unittest"))
    for name in ("addError", "addFailure"):
        watch(name, lambda test, error: _ended.failures.append(error[1]))
    watch("addSuccess", count_pass)
    watch("addSubTest", lambda test, subtest, error: _ended.failures.extend(error[1:2] if error else ()))
    watch("addSkip", lambda test, reason: _ended.skips.append(f"the test skips itself: {reason}"))
    watch("addExpectedFailure", lambda test, error: _ended.expected.append((error[1], "")))
    watch("addUnexpectedSuccess", lambda test: _ended.passed_unexpectedly(str(test)))
