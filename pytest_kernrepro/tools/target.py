"""Chooses what a tool works on: the script, the stack, the case, and the signature to follow."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_kernrepro import conditions, corpus, vendors
from pytest_kernrepro.excerpt import identifying_lines
from pytest_kernrepro.model import EXIT_SKIP, Case, Entry, KernreproError, Observation, Repro, Signature, Stack
from pytest_kernrepro.signature import matches, text_of
from pytest_kernrepro.stacks.matrix import Matrix, select
from pytest_kernrepro.text import quoted, suggest
from pytest_kernrepro.tools.derive import derive

if TYPE_CHECKING:
    from pytest_kernrepro.stacks.runner import Runner


class NoFailure(KernreproError):
    """The script ran cleanly, so there is no bug to follow."""


@dataclass(frozen=True)
class Target:
    """One bug, as one case of one script shows it."""

    repro: Repro
    case: Case
    signatures: tuple[Signature, ...]  # any of them is the bug

    def shown_by(self, seen: Observation) -> bool:
        return not seen.fault and any(matches(signature, seen) for signature in self.signatures)


def find_repro(name: str, matrix: Matrix) -> Repro:
    """The script at a path, or the reproducer with an id."""
    path = next((each for each in (Path(name), matrix.repros / f"{name}.py") if os.path.isfile(each)), None)
    if path is None:
        if name.endswith(".py"):
            raise KernreproError(f"{name}: there is no such file")
        ids = [corpus.repro_id(each, matrix.repros) for each in corpus.discover(matrix.repros)]
        raise KernreproError(
            f"{quoted(name)} is neither a file nor a reproducer in {matrix.repros}: {suggest(name, ids)}"
        )
    path = Path(os.path.abspath(path))
    return corpus.load(path, corpus.repro_id(path, matrix.repros), vendors.distributions())


def whole_corpus(matrix: Matrix) -> tuple[list[Repro], list[str]]:
    """Every reproducer that can be read, and why the others cannot."""
    repros, problems = [], []
    for path in corpus.discover(matrix.repros):
        try:
            repros.append(corpus.load(path, corpus.repro_id(path, matrix.repros), vendors.distributions()))
        except KernreproError as error:
            problems.append(str(error))
    return repros, problems


def own_files(repro: Repro) -> dict[str, str]:
    """The script and the files that it names. A run takes every `_` sibling along; a copy for others must not."""
    files = corpus.files_of(repro)
    kept = {repro.path.name: files.pop(repro.path.name)}
    while named := [name for name in files if any(_mentions(text, name) for text in kept.values())]:
        kept.update({name: files.pop(name) for name in named})
    return kept


def _mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"\b{re.escape(re.split('[./]', name)[0])}\b", text))


def one_stack(matrix: Matrix, spec: str | None) -> Stack:
    stacks = select(matrix, spec)
    if len(stacks) > 1:
        raise KernreproError(f"--device must name one stack here, not {', '.join(stack.name for stack in stacks)}")
    return stacks[0]


def named_case(repro: Repro, name: str) -> Case:
    cases = {case.name: case for case in repro.cases}
    if name not in cases:
        raise KernreproError(f"{repro.path}: there is no case {quoted(name)}: {suggest(name, cases)}")
    return cases[name]


def pick_case(repro: Repro, name: str | None, runner: Runner) -> Case:
    """The named case, or else the first `bug` case that can run on the stack."""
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


def confirm(repro: Repro, case: Case, runner: Runner) -> tuple[Observation, Observation]:
    """Two runs that failed in one way, the second in a new interpreter. Anything else is an error."""
    first = _failure(repro, case, runner, fresh=False)
    if first is None:
        advice = "name a stack where it does with --device"
        if re.search(r"^def test", repro.source, re.MULTILINE):
            advice = f"it runs as a plain script, so see that it calls its test functions, or {advice}"
        raise NoFailure(f"{repro.path}: does not fail on {runner.stack.name}: {advice}")
    second = _failure(repro, case, runner, fresh=True)
    if second is None or not matches(derive(first, second), second):
        then = "ran cleanly" if second is None else f"with {summary(second)}"
        raise KernreproError(
            f"{repro.path}: does not fail in the same way twice on {runner.stack.name}: first with {summary(first)}, "
            f"then {then}. Seed its inputs, or write an xfail entry with `flaky = true`"
        )
    return first, second


def _failure(repro: Repro, case: Case, runner: Runner, *, fresh: bool) -> Observation | None:
    seen = runner.observe(repro, case, fresh=fresh)
    if seen.clean:
        return None
    require_bug(repro, runner, seen)
    return seen


def require_bug(repro: Repro, runner: Runner, failure: Observation, signatures: Sequence[Signature] = ()) -> None:
    """Raises `KernreproError` for a failure that says nothing about the build."""
    judged = runner.weigh(failure, signatures)
    if judged.verdict == "skip":
        raise KernreproError(f"{repro.path}: says that it cannot run on {runner.stack.name} (exit {EXIT_SKIP})")
    if judged.verdict == "error":
        unless = "" if failure.fault else " If the bug itself causes this, write an xfail entry with a `match`."
        raise KernreproError(f"{repro.path}: the run on {runner.stack.name} shows no bug: {judged.reason}{unless}")


def summary(seen: Observation) -> str:
    lines = identifying_lines(text_of(seen))
    line = lines[0] if lines else seen.ending
    return line if line.startswith(seen.ending) else f"{seen.ending} ({line})"
