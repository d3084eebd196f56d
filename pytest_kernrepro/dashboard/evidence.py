"""Collects the results, logs, timelines and workarounds that a page shows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pytest_kernrepro.dashboard.bugs import Bug
from pytest_kernrepro.dashboard.facts import Facts
from pytest_kernrepro.dashboard.output import Output
from pytest_kernrepro.files.text import UNPRINTABLE
from pytest_kernrepro.history.latest import Cell, proven_workarounds
from pytest_kernrepro.history.records import CLEAN, FAILING, ResultRef
from pytest_kernrepro.history.timeline import Change, Span, Timeline, place_of
from pytest_kernrepro.model import Case, Result, digest, from_plain
from pytest_kernrepro.rules.signature import text_of

_MOST_SPANS = 60
#: A longer log shows its end in the page, and gets a file of its own.
_LOG_IN_PAGE = 8000


@dataclass(frozen=True)
class Details:
    """Holds one result with its log."""

    ref: ResultRef
    result: Result
    log: str = ""
    whole_log: str = ""  # the file that has it, if `log` is only its end
    note: str = ""


@dataclass(frozen=True)
class Outcome:
    """Holds a case's latest result on one stack, after any later error. A clean one has its last failure instead."""

    cell: Cell
    details: Sequence[Details]

    @property
    def has_failure(self) -> bool:
        return any(each.result.verdict != "skip" for each in self.details)


@dataclass(frozen=True)
class Workaround:
    case: Case
    verified: Sequence[ResultRef]  # where it ran clean while the bug was there
    compiled_only: bool
    failing: Sequence[ResultRef]


def outcomes(
    facts: Facts, out: Output, cells: Iterable[Cell], lines: Iterable[Timeline], *, every_log: bool = True
) -> list[Outcome]:
    """Return the outcomes of these cells, failures first. Without `every_log`, each way to fail has one log."""
    last_failures = {
        (line.repro, line.case, line.track): span.last
        for line in lines
        for span in line.spans
        if span.last.state.verdict in FAILING
    }
    with_log: set[object] = set()

    def details(ref: ResultRef) -> Details:
        way = (ref.state.outcome, ref.state.expected, ref.state.signature or ref.state.failure_checksum)
        if way in with_log and not every_log:
            return Details(ref, from_plain(Result, {"build": None, **facts.history.line(ref)}))
        with_log.add(way)
        return _with_log(facts, out, ref)

    found = []
    for cell in sorted(cells, key=lambda cell: _order(facts, cell)):
        state = cell.ref.state
        shown = last_failures.get((*state[:2], cell.ref.batch.track)) if state.verdict in CLEAN else cell.ref
        found.append(Outcome(cell, [details(ref) for ref in (cell.error, shown) if ref]))
    return found


def _order(facts: Facts, cell: Cell) -> tuple[object, ...]:
    state = cell.ref.state
    return state.verdict in CLEAN, state.role, state.case, facts.columns.index(facts.placing.of(cell))


def _with_log(facts: Facts, out: Output, ref: ResultRef) -> Details:
    result, note = facts.history.result(ref), facts.history.log_note(ref)
    log = text_of(result.observation).strip("\n") if result.observation else ""
    name = f"logs/{digest(log)}.txt" if len(log) > _LOG_IN_PAGE else ""
    if name:
        # The byte order mark tells a browser the encoding, which a .txt file cannot declare.
        out.keep(name, "log", lambda: "\ufeff" + UNPRINTABLE.sub("\ufffd", log))
    return Details(ref, result, log[-_LOG_IN_PAGE:], name, note)


def workarounds(facts: Facts, bug: Bug) -> list[Workaround]:
    """Return a script's workarounds, the verified ones first."""
    script, proven = bug.reproducers[0], proven_workarounds(bug.cells)
    refs = [cell.ref for cell in bug.cells if cell.ref.state.role == "workaround"]
    names = [*(case.name for case in script.repro.cases if case.role == "workaround"), *(r.state.case for r in refs)]
    found = []
    for name in dict.fromkeys(names):
        verified = [ref for ref in proven if ref.state.case == name]
        compiled_only = all(place_of(facts.history, ref.batch)[2] == "compile" for ref in verified)
        failing = [ref for ref in refs if ref.state.case == name and ref.state.verdict in FAILING | {"flaky"}]
        found.append(Workaround(script.case(name), verified, compiled_only, failing))
    return sorted(found, key=lambda each: (not each.verified, each.compiled_only))


def is_eventful(line: Timeline) -> bool:
    return any(change.kind != "first good" for change in line.changes)


def events(lines: Iterable[Timeline]) -> list[Change]:
    """Return the changes in these timelines, newest first."""
    changes = (change for line in lines for change in line.changes if change.kind != "first good")
    return sorted(changes, key=lambda change: -change.after.batch.time)


def timeline_blocks(line: Timeline) -> Iterator[tuple[Span, float, float]]:
    """Yield the latest spans, each with its left edge and width in per cent. Even a single run stays visible."""
    spans = line.spans[-_MOST_SPANS:]
    least = sum(span.count for span in spans) / 80
    weights = [max(span.count, least) for span in spans]
    left, scale = 0.0, 100 / sum(weights)
    for span, weight in zip(spans, weights, strict=True):
        yield span, round(left, 2), round(weight * scale, 2)
        left += weight * scale
