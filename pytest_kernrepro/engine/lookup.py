"""Finds what a command works on: the script, the stack, the case or test, and the entries that apply to it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus import ir, project, xfail_file
from pytest_kernrepro.corpus.outside import Ids
from pytest_kernrepro.engine import oracle
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.engine.sharing import Turn
from pytest_kernrepro.engine.testfiles import WHOLE_FILE, OneTest
from pytest_kernrepro.engine.testverdicts import own_xfail_reason
from pytest_kernrepro.files.text import quoted, suggest
from pytest_kernrepro.matrix.load import Matrix, select
from pytest_kernrepro.model import Case, Configs, Entry, KernreproError, Repro, Stack
from pytest_kernrepro.rules import conditions, verdict
from pytest_kernrepro.rules.signature import matches

_INSTALL_TIME = 600.0
_MOST_TIME_TO_COLLECT = 240.0


def find_repro(name: str, matrix: Matrix, case: str | None = None) -> Repro:
    """Return the script at a path, or the reproducer with an id. A test file gets the entries of its xfail file.

    A suite's file that also runs its own tests counts as a test file if an entry or `case` names one of them.
    """
    places = Path(name), corpus.path_of(name, matrix.repros)
    path = next((each for each in places if os.path.isfile(each)), None)
    if path is None:
        if name.endswith((".py", *ir.SUFFIXES)):
            raise KernreproError(f"{name}: there is no such file")
        known = [corpus.repro_id(each, matrix.repros) for each in corpus.discover(matrix.repros)]
        raise KernreproError(
            f"{quoted(name)} is neither a file nor a reproducer in {matrix.repros}: {suggest(name, known)}"
        )
    path = Path(os.path.abspath(path))
    ids = Ids(matrix.repros, matrix.results)
    repro = corpus.load(ids.in_corpus(path) or path, ids.of(path), vendors.distributions())
    if corpus.holds_tests(repro):
        return xfail_file.with_entries(repro, matrix.xfail, vendors.distributions())
    is_suites = not ids.in_corpus(path) and project.project_of(path.parent).names_tests(path)
    if not is_suites or [each.name for each in repro.cases] != [WHOLE_FILE]:
        return repro
    tests = xfail_file.with_entries(replace(repro, as_tests=True), matrix.xfail, vendors.distributions())
    return tests if tests.entries != repro.entries or case not in (None, WHOLE_FILE) else repro


def runs_as_tests(repro: Repro) -> bool:
    return repro.as_tests or corpus.holds_tests(repro)


def whole_corpus(matrix: Matrix) -> tuple[list[Repro], list[str]]:
    """Return every reproducer that can be read, and why the others cannot."""
    repros, problems = [], []
    for path in corpus.discover(matrix.repros):
        try:
            repros.append(corpus.load(path, corpus.repro_id(path, matrix.repros), vendors.distributions()))
        except KernreproError as error:
            problems.append(str(error))
    return repros, problems


def one_stack(matrix: Matrix, spec: str | None, configs: Configs | None = None) -> Stack:
    stacks = select(matrix, spec, configs)
    if len(stacks) > 1:
        raise KernreproError(f"--device must name one stack here, not {', '.join(stack.name for stack in stacks)}")
    return stacks[0]


def named_case(repro: Repro, name: str) -> Case:
    if runs_as_tests(repro):
        return OneTest(name, timeout=repro.cases[0].timeout)  # only a stack can tell whether it exists
    cases = {case.name: case for case in repro.cases}
    if name not in cases:
        raise KernreproError(f"{repro.path}: there is no case {quoted(name)}: {suggest(name, cases)}")
    return cases[name]


def pick_case(repro: Repro, name: str | None, runner: Runner) -> Case:
    """Return the named case, or else the first `bug` case that can run on the stack."""
    if runs_as_tests(repro):
        return _pick_test(repro, name, runner)
    cases = [named_case(repro, name)] if name else [case for case in repro.cases if case.role == "bug"]
    if not cases:
        raise KernreproError(f"{repro.path}: no case has the role `bug`: name one with --case")
    return _first_runnable(repro, cases, runner)


def _first_runnable(repro: Repro, cases: Sequence[Case], runner: Runner) -> Case:
    reasons = []
    for case in cases:
        if not (reason := conditions.unmet(repro, case, runner.build, runner.stack.name)):
            return case
        reasons.append(reason if runs_as_tests(repro) else f"{case.name} {reason}")
    raise KernreproError(
        f"{repro.path}: cannot run on {runner.stack.name} ({reasons[0]}): choose another with --device"
    )


def _pick_test(repro: Repro, name: str | None, runner: Runner) -> Case:
    """Return the named test, or else the first that fails. Tests and failures that the header knows come first."""
    _first_runnable(repro, repro.cases[:1], runner)
    tests = tests_of(repro, runner)
    names = [test.name for test in tests]
    if name and name not in (*names, WHOLE_FILE) and names != [WHOLE_FILE]:
        raise KernreproError(f"{repro.path}: there is no test {quoted(name)}: {suggest(name, names)}")
    if name:
        return next((test for test in tests if test.name == name), named_case(repro, name))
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
        decision = oracle.decide(runner, oracle.Question(repro, test, policy=verdict.single_run()))
        observed = decision.shown.observation
        if any(entry.covers(test) and matches(entry.signature, observed) for entry in repro.entries):
            return test
        if decision.settled.failed and own_xfail_reason(observed) is None:
            failing = failing or test
            if not repro.entries:
                break
    return failing


def tests_of(repro: Repro, runner: Runner) -> list[OneTest]:
    """Return the tests of a test file, with the time limit that the user gave."""
    return [replace(test, timeout=repro.cases[0].timeout) for test in list_tests(repro, runner)]


def list_tests(
    repro: Repro, runner: Runner, suite: Path | None = None, turn: Turn | None = None
) -> tuple[OneTest, ...]:
    """Return the file's tests on the runner's stack, or the case `WHOLE_FILE`, whose result says why there is no list.

    A file that was found in the folder `suite` has no cases if pytest would pass it over, or finds no test in it.
    """
    whole = OneTest(WHOLE_FILE)
    try:
        if conditions.unmet(repro, whole, runner.build, runner.stack.name):
            return (whole,)
        if not (runner.build.version("pytest") or runner.sharing.lives):  # an install must not count as a hang
            runner.guest.probes(timeout=_INSTALL_TIME).find_pytest()
        root = project.project_of(repro.path.parent).root
        start = os.path.relpath(suite if suite.is_relative_to(root) else root, root) if suite else None
        patient = replace(whole, time_to_collect=min(4 * repro.timeout, _MOST_TIME_TO_COLLECT), suite=start)
        run = runner.attempt(repro, patient, turn=turn)
    except KernreproError:
        return (whole,)
    listed = run.notes.get("tests")
    if listed is None or not (listed or suite):
        allowed = 0.0 if run.observation.timed_out else 2 * run.observation.duration  # the machine may get busier
        return (replace(whole, time_to_collect=allowed),)
    return tuple(OneTest(test["name"], line=test["line"], marks=tuple(test["marks"])) for test in listed)


def with_recorded_tests(repro: Repro, names: Iterable[str]) -> Repro:
    """Give a test file the cases that a results folder has names for, since only a stack could list them."""
    if not runs_as_tests(repro):
        return repro
    return replace(repro, cases=tuple(named_case(repro, name) for name in dict.fromkeys(names)) or repro.cases)


def entries_here(repro: Repro, case: Case, runner: Runner) -> tuple[Entry, ...]:
    """Return the header's entries for this case on this stack, whether or not they are fixed there."""
    covering = (entry for entry in repro.entries if entry.covers(case))
    return tuple(entry for entry in covering if conditions.applies(entry, runner.build, runner.stack.name))


def as_open(repro: Repro, case: Case, runner: Runner) -> tuple[verdict.ExpectedFailure, ...]:
    """Return the entries that apply here, each treated as a bug that is open and fails every time."""
    entries = enumerate(entries_here(repro, case, runner))
    return tuple(verdict.ExpectedFailure(index, replace(entry, flaky=False), fixed=False) for index, entry in entries)
