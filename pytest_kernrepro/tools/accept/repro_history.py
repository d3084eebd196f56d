"""Answers the questions about recorded results that an edit of `xfail` entries depends on."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import Cell
from pytest_kernrepro.history.records import CLEAN, FAILING, OBSERVED, ResultRef
from pytest_kernrepro.model import Build, Case, Observation, Repro, Stack
from pytest_kernrepro.tools.accept.bounds import BuildOnStack

_MOST_REPEATS = 5


class ReproHistory:
    """Holds the results of one reproducer by case, or those of several test files by node id."""

    def __init__(
        self,
        history: History,
        cells: Sequence[Cell],
        scripts: Mapping[str, str],
        stacks: Collection[Stack],
        prefixes: Mapping[str, str] | None = None,
    ) -> None:
        """`scripts` has each reproducer's hash as it is now, and `prefixes` the start of its node ids."""
        self.history = history
        self._scripts = scripts
        self._prefixes = prefixes or {}
        self._stacks = stacks
        self.cells = {(self.name_of(cell.ref), cell.ref.batch.track): cell for cell in cells}

    def name_of(self, ref: ResultRef) -> str:
        return self._prefixes.get(ref.state.repro, "") + ref.state.case

    def is_current(self, ref: ResultRef) -> bool:
        """Return whether the script is still as it was when it gave this result."""
        return ref.state.script == self._scripts[ref.state.repro]

    @cached_property
    def _refs(self) -> list[ResultRef]:
        """Return the results that show how a build behaved, newest first."""
        refs = self.history.refs_of(*self._scripts)
        return [ref for ref in refs if ref.state.verdict in OBSERVED and not ref.state.partial][::-1]

    @cached_property
    def _by_case(self) -> dict[str, list[ResultRef]]:
        found: dict[str, list[ResultRef]] = {}
        for ref in self._refs:
            found.setdefault(self.name_of(ref), []).append(ref)
        return found

    @cached_property
    def _tracks(self) -> dict[tuple[str, str], str]:
        batches = {(cell.ref.batch.track, cell.ref.batch.build): cell.ref.batch for cell in self.cells.values()}
        builds = ((batch, self.history.build(batch.build)) for batch in batches.values())
        return {(batch.stack, build.id): batch.track for batch, build in builds if build}

    def _track(self, target: BuildOnStack) -> str:
        return self._tracks.get((target.stack, target.build.id), target.stack)

    def with_recorded_tests(self, repro: Repro) -> Repro:
        """Return a test file with a case for each test that has a result and that no edit has removed.

        Only a stack's own pytest can list the tests, and `accept` runs nothing.
        """
        refs = [cell.ref for cell in self.cells.values()]
        whole_runs = {run.id for run in self.history.runs if run.whole}
        listed = {p.batch.track for p in refs if self.is_current(p) and p.batch.run in whole_runs}

        def was_removed(ref: ResultRef) -> bool:
            function = ref.state.case.partition("[")[0].rpartition("::")[2]
            is_absent = ref.batch.track in listed or (function != "default" and function not in repro.source)
            return not self.is_current(ref) and is_absent

        return replace(repro, cases=tuple(map(Case, sorted({p.state.case for p in refs if not was_removed(p)}))))

    def build_of(self, ref: ResultRef) -> BuildOnStack | None:
        build = self.history.build(ref.batch.build)
        return BuildOnStack(build, ref.batch.stack) if build else None

    def latest(self, case: str, target: BuildOnStack) -> ResultRef | None:
        """Return the case's newest result on that stack, if it is from that build and the current script."""
        cell = self.cells.get((case, self._track(target)))
        if not cell or cell.error or cell.ref.state.partial or not self.is_current(cell.ref):
            return None
        return cell.ref if self.build_of(cell.ref) == target else None

    def has_run(self, case: str, target: BuildOnStack) -> bool:
        return (case, self._track(target)) in self.cells

    def last_failure(self, case: str, target: BuildOnStack) -> ResultRef | None:
        """Return the last failure on that stack, or else on a comparable one, such as a stack with the old SDK."""
        failures = [ref for ref in self._comparable(case, target) if ref.state.verdict in FAILING]
        own = (ref for ref in failures if ref.batch.stack == target.stack)
        return next(own, failures[0] if failures else None)

    def clean_builds(self, case: str, target: BuildOnStack) -> list[Build]:
        """Return the builds of the same vendor, mode and arch where the current script last ran clean, newest first."""
        last: dict[str | None, ResultRef] = {}
        for ref in self._comparable(case, target):
            last.setdefault(ref.batch.build, ref)
        clean = (ref for ref in last.values() if ref.state.verdict in CLEAN and self.is_current(ref))
        return [other.build for other in map(self.build_of, clean) if other]

    def _comparable(self, case: str, target: BuildOnStack) -> list[ResultRef]:
        """Return the case's results for the same vendor, mode and arch, except other hardware's under the same name."""
        wanted = (target.build.vendor, target.build.mode, target.build.arch)
        return [
            ref
            for ref in self._by_case.get(case, ())
            if (build := self.history.build(ref.batch.build))
            and (build.vendor, build.mode, build.arch) == wanted
            and (ref.batch.stack != target.stack or ref.batch.track == self._track(target))
        ]

    def failing_builds(self, cases: Collection[str]) -> list[BuildOnStack]:
        """Return each build where one of the cases last failed, or where the current script ever showed a known bug."""
        last: dict[tuple[str, str, str | None], ResultRef] = {}
        known = []
        for ref in (ref for case in cases for ref in self._by_case.get(case, ())):
            last.setdefault((self.name_of(ref), ref.batch.track, ref.batch.build_key), ref)
            if ref.state.verdict in ("xfail", "regressed") and self.is_current(ref):
                known.append(ref)
        failures = [*(ref for ref in last.values() if ref.state.verdict not in CLEAN), *known]
        distinct = {(ref.batch.track, ref.batch.build): ref for ref in failures}
        return [other for other in map(self.build_of, distinct.values()) if other]

    def not_failing_elsewhere(self, cases: Collection[str], target: BuildOnStack) -> list[BuildOnStack]:
        """Return the builds of the other tracks where the latest result of one of the cases is clean or flaky."""
        return self.elsewhere(cases, target, OBSERVED - FAILING)

    def elsewhere(self, cases: Collection[str], target: BuildOnStack, verdicts: Collection[str]) -> list[BuildOnStack]:
        """Return the builds of the other tracks where the latest result of one of the cases has such a verdict."""
        tracks = [track for track in self.history.tracks if track != self._track(target)]
        cells = filter(None, (self.cells.get((case, track)) for case in cases for track in tracks))
        refs = {cell.ref.batch: cell.ref for cell in cells if cell.ref.state.verdict in verdicts}
        return list(filter(None, map(self.build_of, refs.values())))

    def untried_stacks(self, cases: Collection[str], target: BuildOnStack) -> list[BuildOnStack]:
        """Return the matrix's other stacks that may have the same build, and have no verdict on one of the cases."""
        return [
            BuildOnStack(target.build, stack.name)
            for stack in self._stacks
            if (stack.vendor, stack.mode) == (target.build.vendor, target.build.mode)
            and stack.name != target.stack
            and stack.arch in (None, target.build.arch)
            and not self._has_verdicts(cases, stack.name)
        ]

    def _has_verdicts(self, cases: Collection[str], stack: str) -> bool:
        tracks = {batch.track for batch in self.history.stacks.get(stack, ())}
        cells = ([self.cells.get((case, track)) for track in tracks] for case in cases)
        return all(any(cell and cell.ref.state.verdict != "error" for cell in each) for each in cells)

    def observations(self, ref: ResultRef) -> list[Observation]:
        """Return that failure and the last few like it on the same build, which show which of its numbers vary."""
        repeats = [
            other
            for other in self._by_case.get(self.name_of(ref), ())
            if other != ref
            and other.state.verdict in ("fail", "changed")
            and other.batch.build == ref.batch.build
            and (other.state.script, other.state.ending) == (ref.state.script, ref.state.ending)
        ]
        results = map(self.history.result, [ref, *repeats[:_MOST_REPEATS]])
        return [result.observation for result in results if result.observation]
