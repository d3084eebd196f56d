"""Finds each case's latest result, and when each stack last reported."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.records import CLEAN, FAILING, OBSERVED, ResultBatch, ResultRef
from pytest_kernrepro.history.runs import Run

#: A reproducer's id and a case's name.
Key = tuple[str, str]
_DECLARES_DEFAULT = re.compile(r"""^#.*\bdefault["']?\s*[=.\]]""", re.MULTILINE)
STALE_DAYS = 3.0


@dataclass(frozen=True)
class Cell:
    """One case on one stack."""

    ref: ResultRef  # the latest result that is not an `error`, unless there are only errors
    error: ResultRef | None  # an `error` that came after it


@dataclass(frozen=True)
class StackStatus:
    """How one stack is reporting, on one kind of hardware."""

    stack: str
    track: str
    build: str | None  # the last that was probed
    run: Run  # the last that tried the stack
    reported: float | None  # when it last gave a verdict other than `error`
    error: str  # why that run could not probe it

    def stale(self, since: float) -> bool:
        return self.reported is None or self.reported < since


def newest(
    history: History, batches: Sequence[ResultBatch], verdicts: Collection[str] | None = None
) -> dict[Key, ResultRef]:
    """The last result of each case in these batches, among those with one of the verdicts.

    A partial result does not replace a failure, as long as the last run of all configurations failed too.
    """
    found: dict[Key, ResultRef] = {}
    doubted: dict[Key, ResultRef | None] = {}  # the cases whose last result is partial, each with its last failure
    for point in last_of_each_state(history, batches):
        state, key = point.state, point.state[:2]
        if key not in found:
            if verdicts is None or state.verdict in verdicts:
                found[key] = point
                if state.partial:
                    doubted[key] = None
        elif key in doubted and state.verdict in OBSERVED and not state.partial:
            failure = doubted.pop(key) or point
            if state.configs == "first":
                doubted[key] = failure
            elif state.verdict not in CLEAN:
                found[key] = failure
    return found


def last_of_each_state(history: History, batches: Sequence[ResultBatch]) -> Iterator[ResultRef]:
    """Yield the results in these batches, newest first, without those that a later one repeats."""
    met: set[int] = set()
    for batch in reversed(batches):
        if met.issuperset(batch.states):  # most nights say nothing that a later one has not said
            continue
        offsets = dict(zip(batch.states, batch.offsets, strict=True))
        for number in sorted(offsets.keys() - met, key=offsets.__getitem__, reverse=True):
            met.add(number)
            yield ResultRef(batch, history.states[number], offsets[number])


def known(history: History, batches: Sequence[ResultBatch]) -> dict[Key, ResultRef]:
    """The last result of each case. An `error` stands only where there is nothing else."""
    return _past_errors(history, batches, newest(history, batches))


def _past_errors(
    history: History, batches: Sequence[ResultBatch], last: Mapping[Key, ResultRef]
) -> dict[Key, ResultRef]:
    found = dict(last)
    erred = {key for key, point in last.items() if point.state.verdict == "error"}
    for recent in (batches[-3:], batches):  # an error seldom lasts
        if erred:
            real = newest(history, recent, OBSERVED | {"skip"})
            found.update({key: real[key] for key in erred & real.keys()})
            erred -= {key for key, point in real.items() if not point.state.partial}
    return found


def cells(history: History) -> list[Cell]:
    """Every case on every stack, sorted by reproducer, case and stack."""
    found = []
    for batches in history.tracks.values():
        last = newest(history, batches)
        others = {key[0]: point for key, point in reversed(last.items()) if key[1] != "default"}
        for key, point in _past_errors(history, batches, last).items():
            if not _mended(point, last) and not _replaced_by_cases(history, last[key], others.get(key[0])):
                found.append(Cell(point, None if point == last[key] else last[key]))
    return sorted(found, key=lambda cell: (*cell.ref.state[:2], cell.ref.batch.track))


def _mended(point: ResultRef, last: Mapping[Key, ResultRef]) -> bool:
    """A header that cannot be read is an `error` of the case `header`, which no later run will overwrite."""
    if (point.state.case, point.state.verdict) != ("header", "error"):
        return False
    return any(key[0] == point.state.repro and other.batch.time > point.batch.time for key, other in last.items())


def _replaced_by_cases(history: History, point: ResultRef, other: ResultRef | None) -> bool:
    """Whether this is the case `default` of a file that has since run as named cases, such as its tests.

    A test file has that case only while pytest cannot list its tests, so no later run would overwrite it.
    """
    if not other or point.state.case != "default" or other.state.case == "header":
        return False
    if other.batch.run == point.batch.run or other.batch.time <= point.batch.time:
        return False
    source = history.source(other)
    return bool(source) and not _DECLARES_DEFAULT.search(source)


def stack_statuses(history: History) -> list[StackStatus]:
    """Return one for each track. A failed probe shows no hardware, so it goes to the stack's track that ran last."""
    last: dict[tuple[str, str], Run] = {}
    current = {stack: batches[0].track for stack, batches in history.stacks.items()}
    for run in history.runs:
        for part in run.shards:
            for batch in part.batches:
                last[batch.stack, batch.track], current[batch.stack] = run, batch.track
            last.update({(stack, current.get(stack, stack)): run for stack in part.errors})
    found = []
    for (stack, track), run in sorted(last.items()):
        batches = history.tracks.get(track, [])[::-1]
        real = (s.time for s in batches if any(history.states[number].verdict != "error" for number in s.states))
        error = next((part.errors[stack] for part in run.shards if stack in part.errors), "")
        build = next((batch.build for batch in batches if batch.build), None)
        found.append(StackStatus(stack, track, build, run, next(real, None), error))
    return found


def proven_workarounds(cells: Sequence[Cell]) -> list[ResultRef]:
    """Of one reproducer: where a workaround ran clean on the very build and script that failed a bug case."""

    def setting(point: ResultRef) -> tuple[object, ...]:
        return point.batch.stack, point.batch.build_key, point.state.script

    points = [cell.ref for cell in cells if not cell.ref.state.partial]
    failing = {setting(point) for point in points if point.state.role == "bug" and point.state.verdict in FAILING}
    return [p for p in points if p.state.role == "workaround" and p.state.verdict in CLEAN and setting(p) in failing]


def good_and_bad(
    history: History, repro: str, case: str, script: str | None = None
) -> tuple[list[ResultRef], list[ResultRef]]:
    """The last result on each build where the case ran clean, and on each where it failed; oldest first.

    With `script` (a `Script.hash`), results of other versions of the script are left out.
    """
    last: dict[str, ResultRef] = {}
    for point in history.refs_of(repro):
        state, build = point.state, point.batch.build
        counts = state.verdict in OBSERVED and not state.partial
        if build and counts and state.case == case and script in (None, state.script):
            last.pop(build, None)
            last[build] = point
    good, bad = ([p for p in last.values() if p.state.verdict in verdicts] for verdicts in (CLEAN, FAILING))
    return good, bad
