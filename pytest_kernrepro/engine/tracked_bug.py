"""Chooses what a tool works on: the script, the stack, the case, and the signature to follow."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus.outside import Ids
from pytest_kernrepro.engine import oracle, picktest
from pytest_kernrepro.files.text import quoted, suggest
from pytest_kernrepro.logs.derive import derive
from pytest_kernrepro.logs.excerpt import identifying_lines
from pytest_kernrepro.matrix.load import Matrix, select
from pytest_kernrepro.model import EXIT_SKIP, Case, Configs, Entry, KernreproError, Observation, Repro, Signature, Stack
from pytest_kernrepro.rules import conditions, verdict
from pytest_kernrepro.rules.signature import matches, text_of

if TYPE_CHECKING:
    from pytest_kernrepro.engine.runner import Runner


class NoFailure(KernreproError):
    """The script ran cleanly, so there is no bug to follow."""


@dataclass(frozen=True)
class TrackedBug:
    """One bug, as one case of one script shows it."""

    repro: Repro
    case: Case
    signatures: tuple[Signature, ...]  # any of them is the bug


def find_repro(name: str, matrix: Matrix) -> Repro:
    """The script at a path, or the reproducer with an id."""
    path = next((each for each in (Path(name), matrix.repros / f"{name}.py") if os.path.isfile(each)), None)
    if path is None:
        if name.endswith(".py"):
            raise KernreproError(f"{name}: there is no such file")
        known = [corpus.repro_id(each, matrix.repros) for each in corpus.discover(matrix.repros)]
        raise KernreproError(
            f"{quoted(name)} is neither a file nor a reproducer in {matrix.repros}: {suggest(name, known)}"
        )
    path = Path(os.path.abspath(path))
    ids = Ids(matrix.repros, matrix.results)
    return corpus.load(ids.in_corpus(path) or path, ids.of(path), vendors.distributions())


def whole_corpus(matrix: Matrix) -> tuple[list[Repro], list[str]]:
    """Every reproducer that can be read, and why the others cannot."""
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
    if corpus.holds_tests(repro):
        return picktest.named_test(repro, name)
    cases = {case.name: case for case in repro.cases}
    if name not in cases:
        raise KernreproError(f"{repro.path}: there is no case {quoted(name)}: {suggest(name, cases)}")
    return cases[name]


def pick_case(repro: Repro, name: str | None, runner: Runner) -> Case:
    """The named case, or else the first `bug` case that can run on the stack."""
    if corpus.holds_tests(repro):
        return picktest.pick_test(repro, name, runner)
    cases = [named_case(repro, name)] if name else [case for case in repro.cases if case.role == "bug"]
    if not cases:
        raise KernreproError(f"{repro.path}: no case has the role `bug`: name one with --case")
    reasons = []
    for case in cases:
        reason = conditions.unmet(repro, case, runner.build, runner.stack.name)
        if reason is None:
            return case
        reasons.append(f"{case.name} {reason}")
    raise KernreproError(
        f"{repro.path}: cannot run on {runner.stack.name} ({reasons[0]}): choose another with --device"
    )


def applying(repro: Repro, case: Case, runner: Runner) -> tuple[Entry, ...]:
    """The header's entries for this case on this stack, whether or not they are fixed there."""
    covering = (entry for entry in repro.entries if entry.covers(case))
    return tuple(entry for entry in covering if conditions.applies(entry, runner.build, runner.stack.name))


def as_open(repro: Repro, case: Case, runner: Runner) -> tuple[verdict.ExpectedFailure, ...]:
    """The entries that apply here, each treated as a bug that is open and fails every time."""
    entries = enumerate(applying(repro, case, runner))
    return tuple(verdict.ExpectedFailure(index, replace(entry, flaky=False), fixed=False) for index, entry in entries)


def confirm(repro: Repro, case: Case, runner: Runner) -> tuple[Observation, Observation]:
    """Two runs that failed in one way, the second in a new interpreter. Anything else is an error."""
    twice = verdict.Policy(runs={"fail": 2, "changed": 2, "xfail": 2})
    decision = oracle.decide(runner, oracle.Question(repro, case, as_open(repro, case, runner), twice))
    require_verdict(repro, runner, decision)
    if not decision.judgements[0].failed:
        advice = "name a stack where it does with --device. If it only prints a wrong result, make it assert"
        if re.search(r"^def test", repro.source, re.MULTILINE):
            advice = f"it runs as a plain script, so see that it calls its test functions, or {advice}"
        raise NoFailure(f"{repro.path}: does not fail on {runner.stack.name}: {advice}")
    first, second = (ran.observation for ran in decision.runs)
    both_known = decision.settled.verdict == "xfail"
    if not decision.judgements[1].failed or not (both_known or matches(derive(first, second), second)):
        then = f"with {summary(second)}" if decision.judgements[1].failed else "ran cleanly"
        raise KernreproError(
            f"{repro.path}: does not fail in the same way twice on {runner.stack.name}: first with {summary(first)}, "
            f"then {then}. Seed its inputs, or write an xfail entry with `flaky = true`"
        )
    return first, second


def require_verdict(repro: Repro, runner: Runner, decision: oracle.Decision) -> None:
    """Raise `KernreproError` if the last run says nothing about the build."""
    judged, seen = decision.judgements[-1], decision.runs[-1].observation
    if judged.verdict == "skip" and not seen.clean:
        raise KernreproError(
            f"{repro.path}: says that it cannot run on {runner.stack.name} (exit {EXIT_SKIP}): {judged.reason}"
        )
    if judged.verdict in ("error", "skip"):
        is_failure = not (seen.fault or seen.clean)
        unless = " If the bug itself causes this, write an xfail entry with a `match`." if is_failure else ""
        raise KernreproError(f"{repro.path}: the run on {runner.stack.name} shows no bug: {judged.reason}{unless}")


def summary(seen: Observation) -> str:
    lines = identifying_lines(text_of(seen))
    line = lines[0] if lines else seen.ending
    return line if line.startswith(seen.ending) else f"{seen.ending} ({line})"
