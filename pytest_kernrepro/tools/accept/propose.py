"""Turns confirmed results into header edits. Nothing here writes a file."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus import edit
from pytest_kernrepro.history.latest import Cell
from pytest_kernrepro.history.records import CLEAN, FAILING, OBSERVED, ResultRef
from pytest_kernrepro.logs.derive import derive, is_silent
from pytest_kernrepro.model import Case, Entry, KernreproError, Observation, Repro, Signature
from pytest_kernrepro.rules import conditions, globs
from pytest_kernrepro.rules.signature import describe, matches
from pytest_kernrepro.tools.accept import bounds
from pytest_kernrepro.tools.accept.bounds import BuildOnStack
from pytest_kernrepro.tools.accept.evidence import Evidence, confirmed_build
from pytest_kernrepro.tools.accept.repro_history import ReproHistory


@dataclass
class Proposal:
    """Holds the edits to one script or xfail file. Each message starts with the cases and the stack it is about."""

    path: Path
    before: str
    after: str
    save: Callable[[Path, str, str], None]  # takes those three
    accepted: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def is_red(cell: Cell) -> bool:
    return cell.error is not None or cell.ref.state.red


def propose(repro: Repro, past: ReproHistory, stacks: Collection[str] | None) -> Proposal:
    """Edit the header for each red result on those stacks that it does not yet explain, or give the reason not to."""
    proposal = Proposal(repro.path, repro.source, repro.source, edit.save)
    cases = {case.name: case for case in repro.cases}
    # Fixes come first: they may split entries, which new failures are then compared with.
    for (name, track), cell in sorted(past.cells.items(), key=lambda item: item[1].ref.state.verdict != "fixed"):
        if name not in cases or not is_red(cell) or (stacks is not None and cell.ref.batch.stack not in stacks):
            continue
        ref = cell.error or cell.ref
        try:
            editor = _HeaderEditor(repro, cases[name], confirmed_build(ref, past), past)
            repro, note = editor.add_fix() if ref.state.verdict == "fixed" else editor.add_failure(ref)
            proposal.after = repro.source
            proposal.accepted += [f"{repro.id}::{name}[{track}]: {note}"] if note else []
        except KernreproError as error:
            proposal.refused.append(f"{repro.id}::{name}[{track}]: {error}")
    return proposal


@dataclass(frozen=True)
class _HeaderEditor:
    """Edits a header for one case on one build. An edit returns the new reproducer and a note, or "" for no change."""

    repro: Repro
    case: Case
    target: BuildOnStack
    past: ReproHistory

    def add_fix(self) -> tuple[Repro, str]:
        entries = {n: entry for n, entry in self._open_entries(self.case).items() if not (entry.flaky or entry.file)}
        source, note = self.repro.source, ""
        for index, entry in entries.items():
            fixed, failing = self._split_cases(entry)
            condition, note = self._evidence.fix(entry, self.case.name, fixed)
            if failing:
                source = edit.set_cases(source, index, self._exact_names(failing))
                split_off = dataclasses.replace(entry, cases=self._exact_names(fixed), fixed=(*entry.fixed, condition))
                source = edit.add_entry(source, split_off)
            else:
                source = edit.add_fixed(source, index, condition)
        return self._with_source(source), note

    def add_failure(self, ref: ResultRef) -> tuple[Repro, str]:
        runs = self.past.observations(ref)
        if not runs:
            raise KernreproError("the results folder does not have the output of this failure; run the case again")
        if self._is_expected(self.case, runs[0]):
            return self.repro, ""
        applying = (e for e in self.repro.entries if e.covers(self.case) and conditions.applies(e, *self.target))
        fixed_before = [entry for entry in applying if matches(entry.signature, runs[0])]
        varies = self.past.history.result(ref).varies
        signature = fixed_before[0].signature if fixed_before else derive(*runs, varies=varies)
        if not matches(signature, runs[0]):
            raise KernreproError("no signature could be derived from the output; write the xfail entry by hand")
        cases = self._cases_failing_with(signature)
        when = self._evidence.when_failing(cases, fixed_before[0] if fixed_before else None)
        bugs = tuple(each.name for each in self.repro.cases if each.role == "bug")
        covers_all = cases == bugs and not corpus.holds_tests(self.repro)  # a test file may have tests that never ran
        entry = Entry(signature, when, cases=() if covers_all else self._exact_names(cases))
        caution = "; it printed nothing that tells it from other bugs" * (not fixed_before and is_silent(runs[0]))
        note = f"{'the bug is back' if fixed_before else 'a new failure'}, {describe(signature)}{caution}"
        return self._with_source(edit.add_entry(self.repro.source, entry)), note

    @property
    def _evidence(self) -> Evidence:
        return Evidence(self.past, self.target, bounds.components(self.repro, self.case, self.target.build))

    def _with_source(self, source: str) -> Repro:
        """Parse an edited source, but keep the cases: no edit changes them, and a test file's are not in its header."""
        edited = corpus.parse(source, self.repro.path, self.repro.id, vendors.distributions())
        from_file = (entry for entry in self.repro.entries if entry.file)
        return dataclasses.replace(edited, cases=self.repro.cases, entries=(*edited.entries, *from_file))

    def _exact_names(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """Return the names for an entry's `cases`, or refuse if a `*` in a test's name would match another test."""
        globs.refuse_wildcards(names, (case.name for case in self.repro.cases if case.name not in names))
        return names

    def _open_entries(self, case: Case) -> dict[int, Entry]:
        entries = enumerate(self.repro.entries)
        return {n: entry for n, entry in entries if entry.covers(case) and conditions.is_open(entry, *self.target)}

    def _is_expected(self, case: Case, failure: Observation) -> bool:
        return any(matches(entry.signature, failure) for entry in self._open_entries(case).values())

    def _split_cases(self, entry: Entry) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the entry's cases that the fix may cover, and those that still fail on this build."""
        fixed: list[str] = []
        failing: list[str] = []
        for case in filter(entry.covers, self.repro.cases):
            ref = self.past.latest(case.name, self.target)
            if conditions.unmet(self.repro, case, *self.target) or (ref and ref.state.verdict == "skip"):
                fixed.append(case.name)
            elif ref and ref.state.verdict in OBSERVED:
                (fixed if ref.state.verdict in CLEAN else failing).append(case.name)
            elif not self.past.has_run(case.name, self.target) and corpus.holds_tests(self.repro):
                failing.append(case.name)  # the test may exist only on other stacks, so nobody can be asked to run it
            else:
                raise KernreproError(f"the entry also covers {case.name}, which has no result on this build; run it")
        return tuple(fixed), tuple(failing)

    def _cases_failing_with(self, signature: Signature) -> tuple[str, ...]:
        """Return the cases that fail with this signature on this build, and that no open entry expects to."""
        names = []
        for case in self.repro.cases:
            ref = self.past.latest(case.name, self.target)
            failure = self.past.history.result(ref).observation if ref and ref.state.verdict in FAILING else None
            if failure and matches(signature, failure) and not self._is_expected(case, failure):
                names.append(case.name)
        return tuple(names)
