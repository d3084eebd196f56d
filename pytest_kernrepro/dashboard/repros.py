"""Gathers what a reproducer's page shows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import Cell, proven_workarounds
from pytest_kernrepro.history.records import CLEAN, FAILING, ResultRef
from pytest_kernrepro.history.timeline import Span, Timeline, place_of
from pytest_kernrepro.model import KernreproError, Result
from pytest_kernrepro.rules.signature import text_of

_MOST_SPANS = 60


@dataclass(frozen=True)
class FailureDetails:
    ref: ResultRef
    result: Result
    log: str
    note: str


@dataclass(frozen=True)
class Workaround:
    case: str
    command: str
    refs: list[ResultRef]  # where it ran clean while the bug was there
    compiled_only: bool


def failure_details(history: History, cell: Cell, lines: Sequence[Timeline]) -> Iterator[FailureDetails]:
    """Yield any later error, and then the cell's result or, if that is clean, the last failure before it."""
    state, track = cell.ref.state, cell.ref.batch.track
    ref: ResultRef | None = cell.ref
    if state.verdict in CLEAN:
        spans = (span for line in lines if (line.case, line.track) == (state.case, track) for span in line.spans)
        ref = next((span.last for span in reversed(list(spans)) if span.last.state.verdict in FAILING), None)
    for each in filter(None, (cell.error, ref)):
        result, note = history.result(each), history.log_note(each)
        yield FailureDetails(each, result, text_of(result.observation).strip("\n") if result.observation else "", note)


def has_failure(items: Sequence[FailureDetails]) -> bool:
    return any(item.result.verdict != "skip" for item in items)


def always_clean(line: Timeline) -> bool:
    return all(change.kind == "first good" for change in line.changes)


def workarounds(history: History, cells: Sequence[Cell], source: str) -> list[Workaround]:
    verified: dict[str, list[ResultRef]] = {}
    for ref in proven_workarounds(cells):
        verified.setdefault(ref.state.case, []).append(ref)
    commands = _commands(cells[0].ref.state.repro, source) if verified else {}
    return [
        Workaround(case, commands.get(case, ""), where, all(place_of(history, p.batch)[2] == "compile" for p in where))
        for case, where in verified.items()
    ]


def _commands(id: str, source: str) -> dict[str, str]:
    name = f"{id.rpartition('/')[2]}.py"
    try:
        repro = corpus.parse(source, Path(name), id, vendors.distributions())
    except KernreproError:  # a header from another release
        return {}
    return {case.name: case.command(name) for case in repro.cases}


def timeline_blocks(line: Timeline) -> Iterator[tuple[Span, float, float]]:
    """Yield the latest spans, each with its left edge and width in per cent. Even a single run stays visible."""
    spans = line.spans[-_MOST_SPANS:]
    least = sum(span.count for span in spans) / 80
    weights = [max(span.count, least) for span in spans]
    left, scale = 0.0, 100 / sum(weights)
    for span, weight in zip(spans, weights, strict=True):
        yield span, round(left, 2), round(weight * scale, 2)
        left += weight * scale
