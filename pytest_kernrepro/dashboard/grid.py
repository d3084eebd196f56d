"""Lays out the rows of the grids: bugs, cases and test files by stacks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_kernrepro.dashboard.bugs import Bug
from pytest_kernrepro.dashboard.columns import Column
from pytest_kernrepro.dashboard.facts import Facts
from pytest_kernrepro.dashboard.names import STATES, VERDICTS, Link
from pytest_kernrepro.dashboard.standings import Standing
from pytest_kernrepro.history.latest import Cell
from pytest_kernrepro.history.records import CLEAN, FAILING

_RANK = {verdict: rank for rank, verdict in enumerate(VERDICTS)}
_FAILING = FAILING | {"flaky"}


@dataclass(frozen=True, slots=True)
class Mark:
    """Describes one square of a grid."""

    cell: Cell  # the worst of those that it stands for
    share: str  # "2/3" when they disagree
    others: str  # the verdicts of the others, with spaces between
    old: bool  # stale, or from another build than the column's
    erred: bool  # a later run gave `error`
    first_only: bool  # it rests on a run that compiled only each autotuner's first configuration
    no_evidence: bool  # it is clean, on a stack where the bug was never said to be

    @property
    def verdict(self) -> str:
        return self.cell.ref.state.verdict


@dataclass(frozen=True)
class Row:
    link: Link
    marks: Mapping[Column, Mark]
    note: str = ""  # a reproducer's id, or a case's role
    tests: int = 0  # how many it stands for, unless it is a script or one case
    cases: Sequence[Row] = ()
    standings: Sequence[Standing] = ()

    def is_unrun_on(self, column: Column) -> bool:
        """Whether the column is that of a vendor with no results, which the bug names."""
        return not column.track and any(each.vendor == column.vendor for each in self.standings)

    @property
    def urgency(self) -> tuple[bool, int, int]:
        """Sorts red rows first, then by the bug's worst state, then by the number of stacks where it fails."""
        marks = self.marks.values()
        state = self.standings[0].rank if self.standings else len(STATES)
        return not any(mark.cell.ref.state.red for mark in marks), state, -sum(m.verdict in _FAILING for m in marks)


def of_bug(facts: Facts, bug: Bug) -> Row:
    is_evidence, standings = facts.judges[bug].is_evidence, facts.standings[bug]
    if bug.key:
        return Row(bug.link, _marks(facts, bug.cells, is_evidence), tests=bug.tests, standings=standings)
    has_bug = any(cell.ref.state.role == "bug" for cell in bug.cells)
    # A control that passes must not make a reproducer look well where its bug case did not run.
    counted = (cell for cell in bug.cells if not has_bug or cell.ref.state.role == "bug" or cell.ref.state.red)
    id = bug.reproducers[0].id
    cases = [replace(case, standings=standings) for case in of_cases(facts, bug.cells, is_evidence)]
    note = id if id != bug.link.title else ""
    return Row(bug.link, _marks(facts, counted, is_evidence), note, cases=cases, standings=standings)


def columns_for(facts: Facts, rows: Sequence[Row]) -> tuple[Column, ...]:
    """Return the columns that have something to say about these rows. Skips count only if there is nothing else."""
    ran = {column for row in rows for column, mark in row.marks.items() if mark.verdict != "skip" or mark.erred}
    shown = ran or {column for row in rows for column in row.marks}
    return tuple(each for each in facts.columns if each in shown or any(row.is_unrun_on(each) for row in rows))


def of_cases(facts: Facts, cells: Iterable[Cell], is_evidence: Callable[[Cell], bool] = lambda cell: True) -> list[Row]:
    """Return a row for each case, by role and name."""
    cases: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in cells:
        cases[cell.ref.state[:2]].append(cell)
    rows = []
    for (repro, name), own in sorted(cases.items()):
        role = max(own, key=lambda cell: cell.ref.batch.time).ref.state.role
        rows.append(Row(Link(facts.bugs.file_link(repro).page, name), _marks(facts, own, is_evidence), role))
    return sorted(rows, key=lambda row: row.note)


def of_tests(facts: Facts, link: Link, cells: Sequence[Cell]) -> Row:
    """Return one row for all of these tests."""
    return Row(link, _marks(facts, cells, lambda cell: True), tests=len({cell.ref.state[:2] for cell in cells}))


def _marks(facts: Facts, cells: Iterable[Cell], is_evidence: Callable[[Cell], bool]) -> dict[Column, Mark]:
    squares: dict[Column, list[Cell]] = defaultdict(list)
    for cell in cells:
        squares[facts.placing.of(cell)].append(cell)
    return {each: _mark(facts, squares[each], each, is_evidence) for each in facts.columns if each in squares}


def _mark(facts: Facts, square: list[Cell], column: Column, is_evidence: Callable[[Cell], bool]) -> Mark:
    worst = min(square, key=lambda cell: (not cell.ref.state.red, _RANK[cell.ref.state.verdict]))
    state, batch = worst.ref.state, worst.ref.batch
    verdicts = Counter(cell.ref.state.verdict for cell in square)
    alike, run = verdicts[state.verdict], len(square) - verdicts["skip"]
    is_of_another_build = column.build_id not in (batch.build or column.build_id, batch.build_key)
    return Mark(
        cell=worst,
        share=f"{alike}/{run}" if alike < run else "",
        others=" ".join(sorted(verdicts.keys() - {state.verdict})),
        old=batch.time < facts.stale_before or batch.misdated or is_of_another_build,
        erred=any(cell.error for cell in square),
        first_only=any(c.ref.state.configs == "first" for c in square if c.ref.state.verdict == state.verdict),
        no_evidence=state.verdict in CLEAN and not any(is_evidence(c) for c in square if c.ref.state.verdict in CLEAN),
    )
