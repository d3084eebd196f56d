"""Cuts each case's history on each stack down to the moments when something changed."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pytest_kernrepro.history import components
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.records import CLEAN, FAILING, OBSERVED, Key, ResultBatch, ResultRef, State

Kind = Literal["first good", "first bad", "broken", "fixed", "regressed", "changed", "flaky"]
Cause = Literal["", "build", "script", "build and script", "neither", "hardware"]

#: What to tell a reader who would otherwise blame, or thank, the build.
CAUSE_NOTES: dict[Cause, str] = {
    "": "",
    "build": "",
    "script": "script edited",
    "build and script": "script edited, and build changed",
    "neither": "same build and script",
    "hardware": "other hardware under the same stack name",
}
_DESCRIBED = ("xfail", "regressed")


@dataclass(frozen=True, slots=True)
class Span:
    """Consecutive results with the same state. Errors in between do not interrupt it."""

    first: ResultRef
    last: ResultRef
    count: int


@dataclass(frozen=True, slots=True)
class Change:
    kind: Kind
    before: ResultRef | None
    after: ResultRef

    @property
    def cause(self) -> Cause:
        """What differs between the two results."""
        if self.before is None:
            return ""
        old, new = self.before.batch, self.after.batch
        if old.stack == new.stack and old.track != new.track:
            return "hardware"
        rebuilt = old.build_key != new.build_key
        if self.before.state.script != self.after.state.script:
            return "build and script" if rebuilt else "script"
        return "build" if rebuilt else "neither"

    @property
    def note(self) -> str:
        return CAUSE_NOTES[self.cause]


@dataclass(frozen=True, slots=True)
class Timeline:
    """One case on one track, for as long as its stack kept its vendor and mode."""

    repro: str
    case: str
    track: str
    vendor: str
    mode: str
    spans: tuple[Span, ...]
    changes: tuple[Change, ...]

    @property
    def stack(self) -> str:
        return self.spans[0].first.batch.stack

    @property
    def place(self) -> tuple[str, str, str]:
        return self.track, self.vendor, self.mode

    @property
    def observed(self) -> int:
        return sum(span.count for span in self.spans if span.first.state.verdict in OBSERVED)

    @property
    def flakes(self) -> int:
        return sum(span.count for span in self.spans if span.first.state.verdict == "flaky")


def comparable(before: State, after: State) -> bool:
    """Whether two results can be compared. A partial one may have missed the failure of the other."""
    if after.partial:
        return before.verdict in CLEAN
    return not before.partial or after.verdict in CLEAN or after.configs == "first"


def follows(before: ResultRef, after: ResultRef) -> bool:
    """Whether one result is known to come after the other. If one is misdated, only a header can say so."""
    return before.batch.misdated == after.batch.misdated or after.state.verdict == "regressed"


def step(before: State, after: State) -> Kind | None:
    """Return the kind of change between two observed results. Accepting a result changes its verdict, and is none."""
    if after.verdict == "flaky":
        return None if before.verdict == "flaky" or (before.verdict in FAILING and after.declared_flaky) else "flaky"
    if after.verdict in CLEAN:
        # One clean run does not cure a flaky case, unless its header says that this build has the fix.
        return "fixed" if before.verdict in FAILING or before.declared_flaky and before.verdict == "flaky" else None
    if before.verdict == "flaky":
        return None if after.verdict == "xfail" else "broken"
    if before.verdict in CLEAN:
        return "regressed" if after.verdict == "regressed" else "broken"
    return "changed" if _fails_differently(before, after) else None


def _fails_differently(before: State, after: State) -> bool:
    if before.ending and after.ending and before.ending != after.ending:
        # A signature may leave the ending open, and then the bug is the same.
        return not (before.verdict in _DESCRIBED and after.verdict in _DESCRIBED and before.expected == after.expected)
    matched = (before.verdict in _DESCRIBED, after.verdict in _DESCRIBED)
    if matched == (True, True):
        return before.expected != after.expected and before.source == after.source
    if matched == (False, False):
        old, new = before.failure_checksum, after.failure_checksum
        return bool(old and new) and old != new
    return before.expected == after.expected


def changes(spans: Iterable[Span]) -> Iterator[Change]:
    steady: ResultRef | None = None  # the last result that was clean or failing
    partial: ResultRef | None = None  # the last partial result since then
    previous: ResultRef | None = None
    was_fixed = flaked = False
    for span in spans:
        ref, verdict = span.first, span.first.state.verdict
        if verdict not in OBSERVED:
            continue
        if ref.state.partial:
            if steady is None and partial is None:
                yield Change("first good", None, ref)
            partial = span.last
            continue
        if partial and ref.state.configs == "first":
            steady = previous = partial
        if previous and not follows(previous, ref):
            steady = previous = None
            was_fixed = False
        partial = None
        kind: Kind | None
        if verdict == "flaky":  # reported once, or a flaky case would fill the log
            kind = None if flaked else step(previous.state, ref.state) if previous else "flaky"
        elif steady is None:
            kind = "first good" if verdict in CLEAN else "first bad"
        else:
            kind = step(steady.state, ref.state)
        if kind:
            before = previous if kind == "flaky" else steady
            yield Change("regressed" if kind == "broken" and was_fixed else kind, before, ref)
        was_fixed = was_fixed or kind == "fixed"
        flaked = verdict == "flaky" or (flaked and not kind)
        previous = span.last
        steady = steady if verdict == "flaky" else span.last


def timelines(history: History, repros: Collection[str] = ()) -> list[Timeline]:
    """Return the timelines of some reproducers, or of all, sorted by reproducer, case and stack."""
    places: dict[tuple[str, str, str], list[ResultBatch]] = {}
    for batch in history.batches:
        places.setdefault(place_of(history, batch), []).append(batch)
    found = [
        Timeline(*key, *place, spans, tuple(changes(spans)))
        for place, batches in places.items()
        for key, spans in _spans(history.states, batches, repros).items()
    ]
    return sorted(found, key=lambda line: (line.repro, line.case, line.track, line.spans[0].first.batch.time))


def explain(history: History, change: Change) -> str:
    """Say in one line what differs between the two results."""
    differing = history.difference(change.before.batch.build_key, change.after.batch.build_key) if change.before else []
    return ": ".join(filter(None, (change.note, components.summary(differing))))


def place_of(history: History, batch: ResultBatch) -> tuple[str, str, str]:
    """Return the track, vendor and mode. A stack that turns from hardware to compile-only has not fixed anything."""
    build = history.build(batch.build)
    return (batch.track, build.vendor, build.mode) if build else (batch.track, "", "")


def _spans(states: list[State], batches: list[ResultBatch], repros: Collection[str]) -> dict[Key, tuple[Span, ...]]:
    keys = [
        state[:2] if state.verdict != "error" and (not repros or state.repro in repros) else None for state in states
    ]
    # This loop meets every result, so a span is a plain list until the end:
    # its state, first batch and offset, last batch and offset, and count.
    series: dict[Key, list[list[Any]]] = {}
    for batch in batches:
        for number, offset in zip(batch.states, batch.offsets, strict=True):
            if (key := keys[number]) is None:
                continue
            spans = series.get(key)
            if spans and (span := spans[-1])[0] == number:
                span[3], span[4], span[5] = batch, offset, span[5] + 1
            elif not (spans and states[number].partial and _last_full_run_failed(states, spans)):
                series.setdefault(key, []).append([number, batch, offset, batch, offset, 1])
    return {
        key: tuple(Span(ResultRef(a, states[n], i), ResultRef(b, states[n], j), size) for n, a, i, b, j, size in spans)
        for key, spans in series.items()
    }


def _last_full_run_failed(states: list[State], spans: list[list[Any]]) -> bool:
    earlier = (states[span[0]] for span in reversed(spans))
    last = next((state for state in earlier if state.configs == "all" and state.verdict in OBSERVED), None)
    return last is not None and last.verdict not in CLEAN
