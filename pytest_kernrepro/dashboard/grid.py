"""Lays out the first page: the recent changes, and the grid of reproducers by stacks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from pytest_kernrepro.dashboard.names import MODES, VERDICTS
from pytest_kernrepro.history.compare import ORDER
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import Cell, StackStatus
from pytest_kernrepro.history.records import FAILING, ResultRef, State
from pytest_kernrepro.history.timeline import Change, Timeline, explain, place_of
from pytest_kernrepro.model import Build

HEADLINES = 4
_NEWS_ORDER = (*ORDER[:2], "fail", *ORDER[2:])  # a first result that fails has not broken
_RANK = {verdict: rank for rank, verdict in enumerate(VERDICTS)}


@dataclass(frozen=True, eq=False)
class Column:
    stack: str
    track: str
    vendor: str
    mode: str
    build_id: str | None
    build: Build | None
    stale: bool

    @property
    def notes(self) -> list[str]:
        """Return the lines under the stack's name: its hardware, and the package that it is named after, or Triton."""
        if (build := self.build) is None:
            return []
        on_device = build.mode == "device"
        names = (*re.findall("[a-z]+", self.stack.lower()), "triton", "jax", "torch")
        package = next((f"{name} {version}" for name in names if (version := build.version(name))), "")
        notes = (on_device and build.device or build.vendor, on_device and build.sdk and f"sdk {build.sdk}", package)
        properties = (f"{name}={value}" for name, value in build.properties.items())
        return [note for note in (*notes, *properties) if note and note != self.stack]


@dataclass(frozen=True)
class Mark:
    """Describes one square of the grid."""

    verdict: str
    case: str
    share: str  # "2/3" when the reproducer's bug cases disagree
    old: bool  # stale, or from another build than the column's
    erred: bool  # a later run gave `error`
    red: bool
    first_only: bool  # it rests on a run that compiled only each autotuner's first configuration


@dataclass(frozen=True)
class Row:
    state: State  # of the newest result
    marks: list[Mark | None]
    cases: list[Row]
    cells: list[Cell]


@dataclass(frozen=True)
class News:
    """Groups the changes of one kind and cause that happened to a reproducer, on any stack."""

    kind: str
    changes: list[Change]
    why: str

    @property
    def ref(self) -> ResultRef:
        return self.changes[0].after


def _column_of(history: History, cell: Cell, status: StackStatus) -> tuple[str, str, str]:
    """Return a cell's track, vendor and mode. An `error` without a build goes under its stack's last build."""
    batch = cell.ref.batch
    build = history.build(status.build) if batch.build is None and cell.ref.state.verdict == "error" else None
    return (batch.track, build.vendor, build.mode) if build else place_of(history, batch)


def layout(
    history: History, cells: Sequence[Cell], stack_statuses: Sequence[StackStatus], stale_before: float
) -> tuple[tuple[Column, ...], list[Row]]:
    by_track = {status.track: status for status in stack_statuses}
    places = [_column_of(history, cell, by_track[cell.ref.batch.track]) for cell in cells]
    builds = {place_of(history, batch): batch.build for batch in history.batches}
    without_results = [(track, "", "") for track in by_track.keys() - {track for track, _, _ in places}]
    order = sorted({*places, *without_results}, key=lambda p: (list(MODES).index(p[2]), p[1], p[0]))
    columns = []
    for each in order:
        status, id = by_track[each[0]], builds.get(each)
        columns.append(Column(status.stack, *each, id, history.build(id), status.stale(stale_before)))
    numbers = {each: number for number, each in enumerate(order)}
    placed = [(numbers[each], cell) for each, cell in zip(places, cells, strict=True)]
    rows = []
    for _, of_repro in groupby(placed, key=lambda pair: pair[1].ref.state.repro):
        pairs = list(of_repro)
        by_case = groupby(pairs, key=lambda pair: pair[1].ref.state.case)
        cases = [_row(list(group), columns, stale_before, []) for _, group in by_case]
        cases.sort(key=lambda row: row.state.role)
        rows.append(_row(pairs, columns, stale_before, cases) if cases[1:] else cases[0])
    return tuple(columns), sorted(rows, key=_urgency)


def _urgency(row: Row) -> tuple[bool, int, int]:
    """Sort red rows first, then by the number of stacks where the bug is open, then by the number where it ran."""
    marks = [mark for mark in row.marks if mark]
    failing = sum(mark.verdict in FAILING | {"flaky"} for mark in marks)
    return not any(mark.red for mark in marks), -failing, -sum(mark.verdict != "skip" for mark in marks)


def _row(placed: list[tuple[int, Cell]], columns: list[Column], stale_before: float, cases: list[Row]) -> Row:
    cells = [cell for _, cell in placed]
    has_bug = any(cell.ref.state.role == "bug" for cell in cells)
    squares: list[list[Cell]] = [[] for _ in columns]
    for number, cell in placed:
        state = cell.ref.state
        # A control that passes must not make a reproducer look well where its bug case did not run.
        if not has_bug or state.role == "bug" or state.red:
            squares[number].append(cell)
    marks = [_mark(each, column, stale_before) if each else None for each, column in zip(squares, columns, strict=True)]
    newest = max(cells, key=lambda cell: (bool(cell.ref.state.source), cell.ref.batch.time))
    return Row(newest.ref.state, marks, cases, cells)


def _mark(square: list[Cell], column: Column, stale_before: float) -> Mark:
    worst = min(square, key=lambda cell: (not cell.ref.state.red, _RANK[cell.ref.state.verdict]))
    state, batch = worst.ref.state, worst.ref.batch
    verdicts: list[str] = [cell.ref.state.verdict for cell in square if cell.ref.state.verdict != "skip"]
    alike = verdicts.count(state.verdict)
    is_of_another_build = column.build_id not in (batch.build or column.build_id, batch.build_key)
    return Mark(
        verdict=state.verdict,
        case=state.case,
        share=f"{alike}/{len(verdicts)}" if alike < len(verdicts) else "",
        old=batch.time < stale_before or batch.misdated or is_of_another_build,
        erred=any(cell.error for cell in square),
        red=state.red,
        first_only=any(c.ref.state.configs == "first" for c in square if c.ref.state.verdict == state.verdict),
    )


def news(history: History, timelines: Iterable[Timeline], since: float) -> list[News]:
    """Return the changes from `since` on, worst first. A first result is news only if it is red."""
    groups: dict[tuple[str, str, str], list[Change]] = {}
    for change in (change for line in timelines for change in line.changes if change.after.batch.time >= since):
        state = change.after.state
        if change.before is None and not state.red:
            continue
        kind = change.kind if change.before else state.verdict
        groups.setdefault((kind, state.repro, why(history, change)), []).append(change)
    found = [News(kind, changes, cause) for (kind, _, cause), changes in groups.items()]
    found.sort(key=lambda item: (_NEWS_ORDER.index(item.kind), -item.ref.batch.time))
    # One bad upgrade must not push every fix off the first screen.
    turns = [(turn, item) for _, items in groupby(found, lambda item: item.kind) for turn, item in enumerate(items)]
    first = {id(item) for _, item in sorted(turns, key=lambda pair: pair[0])[:HEADLINES]}
    return sorted(found, key=lambda item: id(item) not in first)


def why(history: History, change: Change) -> str:
    return "first result on this stack" if change.before is None else explain(history, change)
