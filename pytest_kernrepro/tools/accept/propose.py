"""Turns confirmed results into header edits. Nothing here writes a file."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass, field

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus import edit
from pytest_kernrepro.guest.wire import is_tree
from pytest_kernrepro.history.components import differing, summary
from pytest_kernrepro.history.latest import Cell
from pytest_kernrepro.history.records import CLEAN, FAILING, OBSERVED, ResultRef
from pytest_kernrepro.logs.derive import derive, is_silent
from pytest_kernrepro.model import Case, Condition, Entry, KernreproError, Observation, Repro, Signature
from pytest_kernrepro.rules import conditions
from pytest_kernrepro.rules.signature import describe, matches
from pytest_kernrepro.tools.accept import bounds
from pytest_kernrepro.tools.accept.bounds import BuildOnStack
from pytest_kernrepro.tools.accept.repro_history import ReproHistory


@dataclass
class Proposal:
    """Holds the edits to one reproducer. Each message starts with the case and the stack that it is about."""

    before: Repro
    after: Repro
    accepted: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def is_red(cell: Cell) -> bool:
    return cell.error is not None or cell.ref.state.red


def propose(repro: Repro, past: ReproHistory, stacks: Collection[str] | None) -> Proposal:
    """Edit the header for each red result on those stacks that it does not yet explain, or give the reason not to."""
    proposal = Proposal(repro, repro)
    cases = {case.name: case for case in repro.cases}
    # Fixes come first: they may split entries, which new failures are then compared with.
    for (name, track), cell in sorted(past.cells.items(), key=lambda item: item[1].ref.state.verdict != "fixed"):
        if name not in cases or not is_red(cell) or (stacks is not None and cell.ref.batch.stack not in stacks):
            continue
        ref = cell.error or cell.ref
        try:
            editor = _HeaderEditor(proposal.after, cases[name], _confirmed_build(ref, past), past)
            proposal.after, note = editor.add_fix() if ref.state.verdict == "fixed" else editor.add_failure(ref)
            proposal.accepted += [f"{repro.id}::{name}[{track}]: {note}"] if note else []
        except KernreproError as error:
            proposal.refused.append(f"{repro.id}::{name}[{track}]: {error}")
    return proposal


def _confirmed_build(ref: ResultRef, past: ReproHistory) -> BuildOnStack:
    """Return the build of a result, or refuse if the result is not good enough to base an edit on."""
    result, target = past.history.result(ref), past.build_of(ref)
    if result.verdict == "error":
        raise KernreproError(f"an error says nothing about the build; correct it and run again ({result.reason})")
    if target is None:
        raise KernreproError("the results folder does not say which build gave this result; run the case again")
    if ref.state.script != past.script:
        raise KernreproError(f"the script has been edited since it gave `{result.verdict}`; run it again")
    if result.verdict == "flaky":
        raise KernreproError("a flaky result is no evidence; if the bug comes and goes, give its entry `flaky = true`")
    if ref.state.partial:
        raise KernreproError("only each autotuner's first configuration was compiled; run again with `--configs all`")
    if ref.batch.misdated:
        raise KernreproError("the result is dated in the future, so its order is unknown; set the clock and run again")
    if result.runs < 2:
        raise KernreproError(f"`{result.verdict}` was not confirmed by a second run; run the case again")
    return target


@dataclass(frozen=True)
class _HeaderEditor:
    """Edits a header for one case on one build. An edit returns the new reproducer and a note, or "" for no change."""

    repro: Repro
    case: Case
    target: BuildOnStack
    past: ReproHistory

    def add_fix(self) -> tuple[Repro, str]:
        entries = {index: entry for index, entry in self._open_entries(self.case).items() if not entry.flaky}
        if not entries:
            return self.repro, ""
        since, note = self._change_since_last_failure()
        self._refuse_checkouts("so no release has been seen to have the fix; run a release that has it")
        source = self.repro.source
        for index, entry in entries.items():
            fixed, failing = self._split_cases(entry)
            wide = {**bounds.target_condition(self.target.build, entry), **since}
            condition = self._excluding_failures(wide, entry, fixed)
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
        self._refuse_checkouts("and an entry would blame that release; run a release, or write the entry by hand")
        applying = (e for e in self.repro.entries if e.covers(self.case) and conditions.applies(e, *self.target))
        fixed_before = [entry for entry in applying if matches(entry.signature, runs[0])]
        varies = self.past.history.result(ref).varies
        signature = fixed_before[0].signature if fixed_before else derive(*runs, varies=varies)
        if not matches(signature, runs[0]):
            raise KernreproError("no signature could be derived from the output; write the xfail entry by hand")
        cases = self._cases_failing_with(signature)
        when = self._when(cases)
        if fixed_before and not any(value.startswith(">=") for values in when.values() for value in values):
            raise KernreproError(
                "the case regressed, but no version has gone up since a clean run, so the `fixed` of the entry on line "
                f"{fixed_before[0].line} may be wrong; correct that, or find the cause"
            )
        bugs = tuple(each.name for each in self.repro.cases if each.role == "bug")
        covers_all = cases == bugs and not corpus.holds_tests(self.repro)  # a test file may have tests that never ran
        entry = Entry(signature, when, cases=() if covers_all else self._exact_names(cases))
        caution = "; it printed nothing that tells it from other bugs" * (not fixed_before and is_silent(runs[0]))
        note = f"{'the bug is back' if fixed_before else 'a new failure'}, {describe(signature)}{caution}"
        return self._with_source(edit.add_entry(self.repro.source, entry)), note

    @property
    def _components(self) -> list[str]:
        return bounds.components(self.repro, self.case, self.target.build)

    def _with_source(self, source: str) -> Repro:
        """Parse an edited source, but keep the cases: no edit changes them, and a test file's are not in its header."""
        edited = corpus.parse(source, self.repro.path, self.repro.id, vendors.distributions())
        return dataclasses.replace(edited, cases=self.repro.cases)

    def _exact_names(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """Return the names for an entry's `cases`, or refuse if a `*` in a test's name would match another test."""
        globs = Entry(Signature(), cases=tuple(name for name in names if "*" in name))
        if globs.cases and (others := [c.name for c in self.repro.cases if c.name not in names and globs.covers(c)]):
            raise KernreproError(
                f"an entry would read the * in a test's name as a wildcard, and cover {others[0]} too; "
                "give that parameter an id without one, as in pytest.param(..., id=...)"
            )
        return names

    def _open_entries(self, case: Case) -> dict[int, Entry]:
        entries = enumerate(self.repro.entries)
        return {n: entry for n, entry in entries if entry.covers(case) and conditions.is_open(entry, *self.target)}

    def _is_expected(self, case: Case, failure: Observation) -> bool:
        return any(matches(entry.signature, failure) for entry in self._open_entries(case).values())

    def _refuse_checkouts(self, consequence: str) -> None:
        if hidden := bounds.checkouts(self.target.build, self._components):
            raise KernreproError(f"a checkout hides the installed {' and '.join(hidden)}, {consequence}")

    def _excluding_failures(self, condition: Condition, entry: Entry, cases: tuple[str, ...]) -> Condition:
        """Narrow a new `fixed` until it leaves out every release that is on record as failing, or refuse."""
        keys = self._components
        releases = (each for each in self.past.failing_builds(cases) if not bounds.checkouts(each.build, keys))
        failing = [each for each in releases if bounds.may_be_open(entry, each)]
        condition = bounds.excluding(condition, self.target, failing, keys)
        if covered := next((other for other in failing if bounds.may_hold(condition, other)), None):
            changed = summary(differing(covered.build, self.target.build))
            raise KernreproError(
                f"build {covered.build.id} is on record as failing, and no version range can tell it from this one "
                f"({f'what differs: {changed}' if changed else 'it is the same build'}); "
                "find the cause, and edit the entry by hand"
            )
        return condition

    def _change_since_last_failure(self) -> tuple[Condition, str]:
        """Return bounds on the versions that changed since the case last failed, and a note that names them."""
        failure, good = self.past.last_failure(self.case.name, self.target), self.target
        bad = self.past.build_of(failure) if failure else None
        if not failure or not bad:
            raise KernreproError(
                "the case has never been seen to fail with this vendor, mode and arch, so nothing shows what fixed it; "
                "run a build that has the bug, or narrow the entry's `when`"
            )
        if failure.state.script != self.past.script:
            raise KernreproError(
                "the script has been edited since it last failed, so the edit may be why it passes; "
                "run the current script on the old build"
            )
        changes = bounds.version_changes(self._components, bad.build, good.build)
        if not changes:
            changed = summary(differing(bad.build, good.build))
            raise KernreproError(
                "no version changed since the case last failed, among the components that it depends on "
                f"({f'what did change: {changed}' if changed else 'the build is the same'}), so no version range can "
                "describe the fix; if a package fixed it, list that in `dependencies`, or else edit the entry by hand"
            )
        steps = ", ".join(f"{k} {conditions.fact(k, *bad) or 'none'} -> {conditions.fact(k, *good)}" for k in changes)
        if all(bound.startswith("<") for bound in changes.values()):
            raise KernreproError(f"going back ({steps}) is not a fix; give the entry's `when` a lower bound")
        note = f"fixed by {steps}"
        settings = [key for key in ("switches", "properties") if getattr(bad.build, key) != getattr(good.build, key)]
        if settings:
            note += f"; {' and '.join(settings)} changed too, so check that they are not what fixed it"
        if trees := [name for name in good.build.compilers if is_tree(name) and name.partition(" ")[2] in changes]:
            note += f"; the build has {' and '.join(trees)}, so check that the release has the fix"
        return {key: (bound.replace("<=", "=="),) for key, bound in changes.items()}, note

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

    def _when(self, cases: tuple[str, ...]) -> Condition:
        """Return a `when` for this build that leaves out versions and stacks where the cases ran clean or never ran."""
        when = bounds.target_condition(self.target.build)
        for clean in self.past.clean_builds(self.case.name, self.target):
            if bounds.may_hold(when, BuildOnStack(clean, self.target.stack)):
                changes = bounds.version_changes(self._components, clean, self.target.build)
                when.update({key: (",".join([*when.get(key, ()), bound]),) for key, bound in changes.items()})
        others = [*self.past.not_failing_elsewhere(cases, self.target), *self.past.untried_stacks(cases, self.target)]
        return bounds.excluding(when, self.target, others)
