"""Lets the tools follow one test of a test file: chooses it, and sees that a copy of the file still works."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_kernrepro import corpus
from pytest_kernrepro.corpus import project
from pytest_kernrepro.engine import testfiles
from pytest_kernrepro.engine.testfiles import WHOLE_FILE, OneTest
from pytest_kernrepro.engine.testverdicts import expected_failure
from pytest_kernrepro.files.text import quoted, shown_path, suggest, write_atomic
from pytest_kernrepro.logs.derive import derive
from pytest_kernrepro.model import Case, KernreproError, Observation, Repro
from pytest_kernrepro.rules import conditions
from pytest_kernrepro.rules.signature import matches

if TYPE_CHECKING:
    from pytest_kernrepro.engine.runner import Runner


class NeedsProject(KernreproError):
    """The test does not show its failure outside its project."""


def named_test(repro: Repro, name: str) -> OneTest:
    """The test of that name, with the time limit that the user gave. Only a stack can tell whether it exists."""
    return OneTest(name, timeout=repro.cases[0].timeout)


def pick_test(repro: Repro, name: str | None, runner: Runner) -> OneTest:
    """The named test, or else the first that fails. Tests and failures that the header knows come first."""
    if unmet := conditions.unmet(repro, repro.cases[0], runner.build, runner.stack.name):
        raise KernreproError(f"{repro.path}: cannot run on {runner.stack.name} ({unmet}): choose another with --device")
    tests = [replace(test, timeout=repro.cases[0].timeout) for test in testfiles.list_tests(repro, runner)]
    names = [test.name for test in tests]
    if name and name not in (*names, WHOLE_FILE) and names != [WHOLE_FILE]:
        raise KernreproError(f"{repro.path}: there is no test {quoted(name)}: {suggest(name, names)}")
    if name:
        return next((test for test in tests if test.name == name), named_test(repro, name))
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
        if runner.classify_run(seen).verdict == "fail" and expected_failure(seen) is None:
            failing = failing or test
            if not repro.entries:
                break
    return failing


def with_recorded_tests(repro: Repro, names: Iterable[str]) -> Repro:
    """Give a test file the cases that a results folder has names for, since only a stack could list them."""
    if not corpus.holds_tests(repro):
        return repro
    return replace(repro, cases=tuple(named_test(repro, name) for name in dict.fromkeys(names)) or repro.cases)


def project_files(repro: Repro, travelling: Collection[str]) -> list[Path]:
    """The conftests and project modules that a test file runs with, less the `travelling` files beside it."""
    needed = project.modules_needed(repro.path, repro.source) if corpus.holds_tests(repro) else {}
    return sorted(path for path in needed if os.path.relpath(path, repro.path.parent) not in travelling)


def require_conftests(repro: Repro, copy: Path, travelling: Collection[str] = ()) -> None:
    """Refuse to copy a test file to a place where it would lack its conftests or the project's modules."""
    found_there = project.modules_needed(Path(os.path.abspath(copy)), repro.source)
    if left := [path for path in project_files(repro, travelling) if path not in found_there]:
        raise KernreproError(
            f"{repro.path}: its tests run with {_first_of(left)}, which would stay behind: copy what they need into "
            "the file and move it out of that project, or record the failure where it is with `kernrepro accept`"
        )


def require_failure_alone(
    repro: Repro, case: Case, files: Mapping[str, str], seen: Observation, runner: Runner
) -> None:
    """Refuse to hand on a test that fails as `seen` only inside its project. `files` are what its reader will get."""
    left = project_files(repro, files)
    if not (isinstance(case, OneTest) and (left or project.project_of(repro.path.parent).ini)):
        return
    with tempfile.TemporaryDirectory(prefix="kernrepro-") as folder:
        for name, text in {"pytest.ini": "", **files}.items():
            write_atomic(Path(folder, name), text)
        alone = runner.observe(replace(repro, path=Path(folder, repro.path.name)), case)
    if alone.fault or not matches(derive(seen, alone), alone) or alone.ending != seen.ending:
        lacking = _first_of(left) if left else "its project's pytest options"
        raise NeedsProject(
            f"{repro.path}: without {lacking}, {case.name} does not fail in the same way "
            f"({alone.fault or alone.ending}), and a post holds only this file: copy what the test needs into it"
        )


def _first_of(paths: list[Path]) -> str:
    first = min(paths, key=lambda path: path.name != "conftest.py")
    return shown_path(first) + (f" and {len(paths) - 1} more of its project's files" if paths[1:] else "")
