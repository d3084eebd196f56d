"""Finds each case's latest result, and when each stack last reported."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.records import CLEAN, FAILING, OBSERVED, Key, ResultBatch, ResultRef
from pytest_kernrepro.history.runs import Run

_DECLARES_DEFAULT = re.compile(r"""^#.*\bdefault["']?\s*[=.\]]""", re.MULTILINE)
STALE_DAYS = 3.0


@dataclass(frozen=True, slots=True)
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
    """Return the last result of each case in these batches, among those with one of the verdicts.

    A partial result does not replace a failure, as long as the last run of all configurations failed too.
    """
    found: dict[Key, ResultRef] = {}
    partial: dict[Key, ResultRef | None] = {}  # the cases whose last result is partial, each with its last failure
    for ref in last_of_each_state(history, batches):
        state, key = ref.state, ref.state[:2]
        if key not in found:
            if verdicts is None or state.verdict in verdicts:
                found[key] = ref
                if state.partial:
                    partial[key] = None
        elif key in partial and state.verdict in OBSERVED and not state.partial:
            failure = partial.pop(key) or ref
            if state.configs == "first":
                partial[key] = failure
            elif state.verdict not in CLEAN:
                found[key] = failure
    return found


def last_of_each_state(history: History, batches: Sequence[ResultBatch]) -> Iterator[ResultRef]:
    """Yield the results in these batches, newest first, without those that a later one repeats."""
    yielded: set[int] = set()
    for batch in reversed(batches):
        if yielded.issuperset(batch.states):  # most nights say nothing that a later one has not said
            continue
        offsets = dict(zip(batch.states, batch.offsets, strict=True))
        for number in sorted(offsets.keys() - yielded, key=offsets.__getitem__, reverse=True):
            yielded.add(number)
            yield ResultRef(batch, history.states[number], offsets[number])


def known(history: History, batches: Sequence[ResultBatch]) -> dict[Key, ResultRef]:
    """Return the last result of each case. It is an `error` only if the case has no other result."""
    return _without_errors(history, batches, newest(history, batches))


def _without_errors(
    history: History, batches: Sequence[ResultBatch], last: Mapping[Key, ResultRef]
) -> dict[Key, ResultRef]:
    found = dict(last)
    in_error = {key for key, ref in last.items() if ref.state.verdict == "error"}
    for recent in (batches[-3:], batches):  # an error seldom lasts
        if in_error:
            real = newest(history, recent, OBSERVED | {"skip"})
            found.update({key: real[key] for key in in_error & real.keys()})
            in_error -= {key for key, ref in real.items() if not ref.state.partial}
    return found


def cells(history: History) -> list[Cell]:
    """Return every case on every stack, sorted by reproducer, case and stack."""
    found = []
    for batches in history.tracks.values():
        last = newest(history, batches)
        others = {key[0]: ref for key, ref in reversed(last.items()) if key[1] != "default"}
        for key, ref in _without_errors(history, batches, last).items():
            if not _is_mended_header(ref, last) and not _replaced_by_cases(history, last[key], others.get(key[0])):
                found.append(Cell(ref, None if ref == last[key] else last[key]))
    return sorted(found, key=lambda cell: (*cell.ref.state[:2], cell.ref.batch.track))


def _is_mended_header(ref: ResultRef, last: Mapping[Key, ResultRef]) -> bool:
    """Whether this is the `error` of an unreadable header, and the script has run since. No later run replaces it."""
    if (ref.state.case, ref.state.verdict) != ("header", "error"):
        return False
    return any(key[0] == ref.state.repro and other.batch.time > ref.batch.time for key, other in last.items())


def _replaced_by_cases(history: History, ref: ResultRef, other: ResultRef | None) -> bool:
    """Whether this is the case `default` of a file that has since run as named cases, such as its tests.

    A test file has that case only while pytest cannot list its tests, so no later run would overwrite it.
    """
    if not other or ref.state.case != "default" or other.state.case == "header":
        return False
    if other.batch.run == ref.batch.run or other.batch.time <= ref.batch.time:
        return False
    source = history.source(other)
    return bool(source) and not _DECLARES_DEFAULT.search(source)


def stack_statuses(history: History) -> list[StackStatus]:
    """Return each track's status. A failed probe shows no hardware, so it goes to the stack's track that ran last."""
    last: dict[tuple[str, str], Run] = {}
    current = {stack: batches[0].track for stack, batches in history.stacks.items()}
    for run in history.runs:
        for shard in run.shards:
            for batch in shard.batches:
                last[batch.stack, batch.track], current[batch.stack] = run, batch.track
            last.update({(stack, current.get(stack, stack)): run for stack in shard.errors})
    found = []
    for (stack, track), run in sorted(last.items()):
        batches = history.tracks.get(track, [])[::-1]
        real = (b.time for b in batches if any(history.states[number].verdict != "error" for number in b.states))
        error = next((shard.errors[stack] for shard in run.shards if stack in shard.errors), "")
        build = next((batch.build for batch in batches if batch.build), None)
        found.append(StackStatus(stack, track, build, run, next(real, None), error))
    return found


def proven_workarounds(cells: Sequence[Cell]) -> list[ResultRef]:
    """Return one reproducer's workaround results that are clean on a build and script where a bug case failed."""

    def setting(ref: ResultRef) -> tuple[object, ...]:
        return ref.batch.stack, ref.batch.build_key, ref.state.script

    refs = [cell.ref for cell in cells if not cell.ref.state.partial]
    failing = {setting(ref) for ref in refs if ref.state.role == "bug" and ref.state.verdict in FAILING}
    return [r for r in refs if r.state.role == "workaround" and r.state.verdict in CLEAN and setting(r) in failing]


def good_and_bad(
    history: History, repro: str, case: str, script: str | None = None
) -> tuple[list[ResultRef], list[ResultRef]]:
    """Return the last result on each build where the case ran clean, and on each where it failed, oldest first.

    With `script` (a `Script.hash`), results of other versions of the script are left out.
    """
    last: dict[str, ResultRef] = {}
    for ref in history.refs_of(repro):
        state, build = ref.state, ref.batch.build
        counts = state.verdict in OBSERVED and not state.partial
        if build and counts and state.case == case and script in (None, state.script):
            last.pop(build, None)
            last[build] = ref
    good, bad = ([ref for ref in last.values() if ref.state.verdict in verdicts] for verdicts in (CLEAN, FAILING))
    return good, bad
