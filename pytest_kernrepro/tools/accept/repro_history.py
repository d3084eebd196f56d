"""What the results folder says of one reproducer, as far as an edit of its header may rest on it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property

from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import Cell
from pytest_kernrepro.history.records import CLEAN, FAILING, OBSERVED, ResultRef
from pytest_kernrepro.model import Build, Observation, Stack
from pytest_kernrepro.tools.accept.bounds import BuildOnStack

_MOST_REPEATS = 5


class ReproHistory:
    def __init__(self, history: History, cells: Sequence[Cell], script: str, stacks: Collection[Stack]) -> None:
        self.history = history
        self.cells = {(cell.ref.state.case, cell.ref.batch.track): cell for cell in cells}
        self.script = script  # the hash of the script as it is now
        self._stacks = stacks
        self._repro = cells[0].ref.state.repro

    @cached_property
    def _points(self) -> list[ResultRef]:
        """The results that say how a build behaved, newest first."""
        points = self.history.refs_of(self._repro)
        return [point for point in points if point.state.verdict in OBSERVED and not point.state.partial][::-1]

    @cached_property
    def _by_case(self) -> dict[str, list[ResultRef]]:
        found: dict[str, list[ResultRef]] = {}
        for point in self._points:
            found.setdefault(point.state.case, []).append(point)
        return found

    @cached_property
    def _tracks(self) -> dict[tuple[str, str], str]:
        batches = {(cell.ref.batch.track, cell.ref.batch.build): cell.ref.batch for cell in self.cells.values()}
        builds = ((batch, self.history.build(batch.build)) for batch in batches.values())
        return {(batch.stack, build.id): batch.track for batch, build in builds if build}

    def _track(self, seen: BuildOnStack) -> str:
        return self._tracks.get((seen.stack, seen.build.id), seen.stack)

    def seen(self, point: ResultRef) -> BuildOnStack | None:
        build = self.history.build(point.batch.build)
        return BuildOnStack(build, point.batch.stack) if build else None

    def latest(self, case: str, seen: BuildOnStack) -> ResultRef | None:
        """The case's newest result on that stack, if it is of that build and of the script as it is now."""
        cell = self.cells.get((case, self._track(seen)))
        current = cell and not cell.error and cell.ref.state.script == self.script and self.seen(cell.ref) == seen
        return cell.ref if cell and current and not cell.ref.state.partial else None

    def has_run(self, case: str, seen: BuildOnStack) -> bool:
        return (case, self._track(seen)) in self.cells

    def last_failure(self, case: str, seen: BuildOnStack) -> ResultRef | None:
        """On that stack, or else on one with the same target: teams keep the old SDK and the new as two stacks."""
        failures = [point for point in self._alike(case, seen) if point.state.verdict in FAILING]
        own = (point for point in failures if point.batch.stack == seen.stack)
        return next(own, failures[0] if failures else None)

    def clean_builds(self, case: str, seen: BuildOnStack) -> list[Build]:
        """Builds of the same vendor, mode and arch where the current script last ran clean, newest first."""
        last: dict[str | None, ResultRef] = {}
        for point in self._alike(case, seen):
            last.setdefault(point.batch.build, point)
        clean = (point for point in last.values() if point.state.verdict in CLEAN and point.state.script == self.script)
        return [other.build for other in map(self.seen, clean) if other]

    def _alike(self, case: str, seen: BuildOnStack) -> list[ResultRef]:
        """The case's results for the same target, less those of other hardware that shares the stack's name."""

        def target(build: Build | None) -> object:
            return build and (build.vendor, build.mode, build.arch)

        wanted = target(seen.build)
        return [
            point
            for point in self._by_case.get(case, ())
            if target(self.history.build(point.batch.build)) == wanted
            and (point.batch.stack != seen.stack or point.batch.track == self._track(seen))
        ]

    def failing_builds(self, cases: Collection[str]) -> list[BuildOnStack]:
        """Every build, on any stack, where one of the cases last failed, or ever showed a known bug as it is now."""
        last: dict[tuple[str, str, str | None], ResultRef] = {}
        known = []
        for point in (point for case in cases for point in self._by_case.get(case, ())):
            last.setdefault((point.state.case, point.batch.track, point.batch.build_key), point)
            if point.state.verdict in ("xfail", "regressed") and point.state.script == self.script:
                known.append(point)
        failures = [*(point for point in last.values() if point.state.verdict not in CLEAN), *known]
        distinct = {(point.batch.track, point.batch.build): point for point in failures}
        return [other for other in map(self.seen, distinct.values()) if other]

    def elsewhere(self, cases: Collection[str], seen: BuildOnStack, verdicts: Collection[str]) -> list[BuildOnStack]:
        """The other tracks, as last probed, where one of the cases has one of the verdicts."""
        own = self._track(seen)
        points = [cell.ref for (case, track), cell in self.cells.items() if case in cases and track != own]
        return [other for point in points if point.state.verdict in verdicts and (other := self.seen(point))]

    def untried(self, cases: Collection[str], seen: BuildOnStack) -> list[BuildOnStack]:
        """The matrix's other stacks with no word on one of the cases. For all we know, they hold the same build."""
        return [
            BuildOnStack(seen.build, stack.name)
            for stack in self._stacks
            if (stack.vendor, stack.mode) == (seen.build.vendor, seen.build.mode)
            and stack.name != seen.stack
            and stack.arch in (None, seen.build.arch)
            and not all(self._is_observed(case, stack.name) for case in cases)
        ]

    def _is_observed(self, case: str, stack: str) -> bool:
        tracks = {batch.track for batch in self.history.stacks.get(stack, ())}
        cells = (self.cells.get((case, track)) for track in tracks)
        return any(cell and cell.ref.state.verdict != "error" for cell in cells)

    def observations(self, point: ResultRef) -> list[Observation]:
        """That failure, and the last few that ended the same way on the same build. They show which numbers vary."""
        repeats = [
            other
            for other in self._points
            if other != point
            and other.state.verdict in ("fail", "changed")
            and (other.batch.build, other.state.case) == (point.batch.build, point.state.case)
            and (other.state.script, other.state.ending) == (point.state.script, point.state.ending)
        ]
        results = map(self.history.result, [point, *repeats[:_MOST_REPEATS]])
        return [result.observation for result in results if result.observation]
