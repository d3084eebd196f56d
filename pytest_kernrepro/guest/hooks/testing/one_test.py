"""Runs the stack's pytest in place of the script: on one test of the file, or to list them all.

A process that tests share then takes further jobs, each of which ends as a process of its own would have.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import sys
import tempfile
from typing import Any, Callable, NoReturn

from ... import wire
from ...case import checkpoint, ending, giveup, notes, turns
from ...case.imports import Compiler
from ...common.channel import RequestError
from . import device_faults, inert, outcomes, session
from .finder import Finder
from .outcomes import Outcomes
from .session import Session

_settings: wire.OneTestSettings  # of the job under way
_root: str  # the project's folder
_work: str  # the folder of the files that the host sent
_script: str  # the name of the first test file among them


class _CannotRun(BaseException):
    """Ends a test that has met a limit of the stack, without ending the process that it shares."""


def install(settings: wire.OneTestSettings) -> None:
    global _settings, _root, _work, _script
    _settings = settings
    _work, _script = os.path.split(sys.argv[0])
    _root = settings["root"] or os.path.join(_work, wire.SENT_FOLDER)


def load() -> None:
    """Import the stack's pytest in a warm parent, so that each test need not. Its plugins are left to each test."""
    if importlib.util.find_spec("pytest"):
        importlib.import_module("pytest")


def find_pytest() -> str:
    """Return the folder to import pytest from: "" if the stack has its own, or else one in our cache."""
    if importlib.util.find_spec("pytest"):
        return ""
    from ...common import packages

    return packages.borrow(["pytest"], tempfile.gettempdir())


def run_script(run: Callable[[], None], compile_script: Compiler) -> None:
    _enter_project()
    pytest = _import_pytest()
    inert.replace_plugin()
    finder = Finder(_root, compile_script, _settings["compiling"])
    finder.add(_settings, os.path.join(_work, _script))
    tests = Session(pytest, _root, _settings, finder)
    if not _settings["shared"]:
        session.run(tests, lambda: _run_alone(tests))
        _conclude(tests)
        return
    if _settings["compiling"]:
        _between_tests().install()
        tests.plugins.append(_wide_fixture_plugin(pytest))
    session.run(tests, lambda: _take_turns(tests, finder))
    if tests.is_served:
        tests.ended.require_no_failure()
    else:  # pytest stopped in the middle of a job
        _conclude(tests)


def _pass_checkpoint() -> None:
    """Read the job again, since a process that is forked from the checkpoint has another test of the file."""
    global _settings
    checkpoint.reach()
    _settings = turns.stored_job()["hooks"]["one_test"]


def _run_alone(tests: Session) -> None:
    _pass_checkpoint()
    tests.run_test(_settings)


def _take_turns(tests: Session, finder: Finder) -> None:
    """Serve the agent's jobs until it lets the process go."""
    global _settings
    _pass_checkpoint()
    giveup.skip_with(_skip_this_test)
    pid = os.getpid()
    while True:
        status = _take_turn(tests)
        if os.getpid() != pid:  # a test forked, and its child came back to pytest
            os._exit(status)
        job = turns.answer(status)
        tests.ended.clear()
        if job is None or not job["starts_clock"]:
            notes.start_clock()
        if job is None:
            tests.tear_down(None)
            return
        _settings = job["hooks"]["one_test"]
        finder.add(_settings, os.path.join(_work, job["script"]))
        if _settings["compiling"]:
            _between_tests().forget_test()
        tests.collect(_settings)


def _take_turn(tests: Session) -> int:
    """Run the job's test, whose file has been collected, and return the status that it would have exited with."""
    if _settings["compiling"] and _between_tests().kernels_used():
        _between_tests().outlive_test()
    tests.run_test(_settings)
    if _settings["compiling"]:
        _between_tests().end_test()
    try:
        ending.run_as_script(lambda: _conclude(tests))
    except SystemExit as exit_:
        return ending.status_of(exit_)
    return 0


def _skip_this_test(reason: str) -> NoReturn:
    notes.note(cannot_run=notes.read().get("cannot_run", reason))
    raise _CannotRun(reason)


def _conclude(tests: Session) -> None:
    """End as a script would that had done what the test did."""
    ended, noted = tests.ended, notes.read()
    notes.note(concluded=True)
    if "cannot_run" in noted:  # whatever the test made of the exception
        outcomes.skip(noted["cannot_run"])
    fault = device_faults.pending() if tests.item else ""
    if fault or (_settings["compiling"] and _has_hidden_failure(ended)):
        notes.note(spoiled=True)
    with _compile_mode():
        if ended.failures:
            _refuse_missing_file(ended.failures[0])
            ended.require_no_failure()
        if ended.expected:
            error, reason = ended.expected[0]
            print(f"\n{wire.EXPECTED_FAILURE} {' '.join(reason.split())}", file=sys.stderr)
            outcomes.fail(error)
    if fault and not device_faults.may_expect_one(tests.item):
        outcomes.give_up(f"the test ended well, but left the device with a fault ({fault}): synchronize in the test")
    if ended.skips and not ended.passed:
        outcomes.skip(ended.skips[0])
    if _settings["test"] is None:
        _report_tests(tests.listed(_settings))
    elif not ended.passed:
        outcomes.give_up(
            "pytest did not run this test: it has no such id on this stack, the ids differ from run to run "
            "(give the parameters `ids`), or the project's options leave it out"
        )
    elif _settings["compiling"] and not noted.get("kernels"):
        if _settings["shared"] and _between_tests().may_reuse_unseen:
            notes.note(only_alone=True)
        outcomes.skip("the test compiled no kernel, so it says nothing on a stack that only compiles")


def _between_tests() -> Any:
    from ..compiling import between_tests

    return between_tests


def _wide_fixture_plugin(pytest: Any) -> Any:
    class WideFixtures:
        @pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
        def pytest_fixture_setup(self, fixturedef: Any) -> Any:
            before = _between_tests().kernels_used()
            yield
            if fixturedef.scope != "function" and _between_tests().kernels_used() > before:
                _between_tests().outlive_test()

    return WideFixtures()


def _has_hidden_failure(ended: Outcomes) -> bool:
    """Return whether a failure of the compiler was caught. A library may remember that, and not try again."""
    from ..compiling import compile_state

    return bool(compile_state.failures) and not (ended.failures or ended.expected)


def _enter_project() -> None:
    """Leave the case's own folder for the project's. What the stack has installed comes before a checkout of it."""
    folder = os.path.normpath(os.path.join(_root, _settings["folder"]))
    os.makedirs(folder, exist_ok=True)
    os.chdir(folder)
    os.environ["PWD"] = folder
    sys.path[:] = [*(entry for entry in sys.path if entry != _work), folder]


def _import_pytest() -> Any:
    try:
        sys.path[:0] = filter(None, [find_pytest()])
    except RequestError as error:
        outcomes.give_up(f"the stack has no pytest, and none could be put into our cache: {error}")
    return importlib.import_module("pytest")


def _compile_mode() -> contextlib.AbstractContextManager[None]:
    """Return a context in which, on a compile stack, the compiler's failure counts even if the test caught it."""
    if not _settings["compiling"]:
        return contextlib.nullcontext()
    from ..compiling.unknowns.checks import Script

    return Script()


def _refuse_missing_file(error: BaseException) -> None:
    """Give up if the test missed a file that stayed behind on the host, which is no failure of the build."""
    name = error.filename if isinstance(error, FileNotFoundError) else None
    if _settings["root"] is None and isinstance(name, str) and os.path.abspath(name).startswith(_root):
        outcomes.give_up(
            f"the test needs {os.path.relpath(name, _root)}, which was not sent through the launcher: "
            "put it in the folder of the tests, or run kernrepro on the stack's own machine"
        )


def _report_tests(collected: list[wire.ListedTest]) -> None:
    notes.note(tests=collected)
    if not collected:
        outcomes.give_up("pytest finds no test in this file, or the project's options leave them all out")
