"""Chooses the test of a test file that a tool follows."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from pytest_kernrepro import conditions
from pytest_kernrepro.corpus import project
from pytest_kernrepro.model import KernreproError, Repro
from pytest_kernrepro.signature import matches
from pytest_kernrepro.stacks import testfiles
from pytest_kernrepro.stacks.testfiles import WHOLE_FILE, OneTest
from pytest_kernrepro.stacks.testverdicts import expected_failure
from pytest_kernrepro.text import quoted, suggest

if TYPE_CHECKING:
    from pytest_kernrepro.stacks.runner import Runner


def named_test(repro: Repro, name: str) -> OneTest:
    """The test of that name, with the time limit that the user gave. Only a stack can tell whether it exists."""
    return OneTest(name, timeout=repro.cases[0].timeout)


def pick_test(repro: Repro, name: str | None, runner: Runner) -> OneTest:
    """The named test, or else the first that fails. Tests and failures that the header knows come first."""
    if unmet := conditions.unmet(repro, repro.cases[0], runner.build, runner.stack.name):
        raise KernreproError(f"{repro.path}: cannot run on {runner.stack.name} ({unmet}): choose another with --device")
    names = [test.name for test in testfiles.list_tests(repro, runner)]
    if name and name not in (*names, WHOLE_FILE) and names != [WHOLE_FILE]:
        raise KernreproError(f"{repro.path}: there is no test {quoted(name)}: {suggest(name, names)}")
    if name:
        return named_test(repro, name)
    tests = [named_test(repro, each) for each in names]
    known = [test for test in tests if any(entry.cases and entry.covers(test) for entry in repro.entries)]
    candidates = known or tests
    chosen = candidates[0] if len(candidates) == 1 else _first_failing(repro, candidates, runner)
    if chosen is None and not known:
        raise KernreproError(
            f"{repro.path}: none of its {len(tests)} tests fails on {runner.stack.name}: "
            f"name one with --case, such as {quoted(names[0])}, or another stack with --device"
        )
    return chosen or known[0]


def _first_failing(repro: Repro, tests: list[OneTest], runner: Runner) -> OneTest | None:
    failing = None
    for test in tests:
        seen = runner.observe(repro, test)
        if any(entry.covers(test) and matches(entry.signature, seen) for entry in repro.entries):
            return test
        if runner.weigh(seen).verdict == "fail" and expected_failure(seen) is None:
            failing = failing or test
            if not repro.entries:
                break
    return failing


def require_conftests(repro: Repro, copy: Path) -> None:
    """Refuse to copy a test file to a place where its conftests would not be loaded."""
    needed = project.modules_needed(repro.path, repro.source)
    if left := [path for path in needed if path.name == "conftest.py" and not copy.is_relative_to(path.parent)]:
        raise KernreproError(
            f"{repro.path}: its tests run with {left[0]}, which would stay behind: copy what they need from there into "
            "the file and move it out of that folder, or write the xfail entry in its own header"
        )
