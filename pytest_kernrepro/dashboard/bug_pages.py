"""Writes the page of each bug and of each test file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_kernrepro import vendors
from pytest_kernrepro.dashboard import commands, evidence, grid, suites
from pytest_kernrepro.dashboard.bugs import Bug
from pytest_kernrepro.dashboard.downloads import Download
from pytest_kernrepro.dashboard.facts import Facts
from pytest_kernrepro.dashboard.names import anchor
from pytest_kernrepro.dashboard.pages import Pages
from pytest_kernrepro.dashboard.reproducers import Reproducer
from pytest_kernrepro.history.latest import Cell
from pytest_kernrepro.history.records import ResultRef
from pytest_kernrepro.history.timeline import Timeline, place_of
from pytest_kernrepro.model import Case

#: A page has rows, timelines and results for at most this many tests. The CSV files have them all.
_MOST_TESTS = 100


def write_bug(facts: Facts, pages: Pages, bug: Bug, row: grid.Row, downloads: Mapping[Reproducer, Download]) -> None:
    example = _example(facts, bug)
    own = (
        _of_tests(facts, pages, bug, row, example)
        if bug.key
        else _of_script(facts, pages, bug, row, downloads, example)
    )
    lines = facts.history.line(example).get("lines", ()) if example else ()
    releases = facts.releases(bug.packages)
    pages.put(bug.link.page, "bug", bug=bug, row=row, example=example, lines=lines, releases=releases, **own)


def _example(facts: Facts, bug: Bug) -> ResultRef | None:
    """Return the failure to show first: one that is still there, or else the last that was."""
    now = (ref for standing in facts.standings[bug] for ref in standing.failing if ref.state.verdict != "flaky")
    past = (span.last for line in bug.timelines for span in line.spans if facts.bugs.shows(bug, span.last.state))
    return next(now, None) or max(past, key=lambda ref: (ref.state.verdict != "flaky", ref.batch.time), default=None)


def _vendor_and_mode(facts: Facts, bug: Bug, example: ResultRef | None) -> tuple[str, str]:
    """Return where the bug's commands are to run: where it failed, or else where it is said to."""
    vendor = facts.standings[bug][0].vendor
    return place_of(facts.history, example.batch)[1:] if example else (vendor, vendors.default_mode(vendor))


def _of_script(
    facts: Facts,
    pages: Pages,
    bug: Bug,
    row: grid.Row,
    downloads: Mapping[Reproducer, Download],
    example: ResultRef | None,
) -> dict[str, Any]:
    script, standing = bug.reproducers[0], facts.standings[bug][0]
    if example:
        case = script.case(example.state.case)
    else:
        entries = [claim.entry for claim in standing.claims if claim.entry]
        case = min(script.repro.cases, key=lambda c: (not any(e.covers(c) for e in entries), c.role != "bug"))

    file_name, place = downloads[script].script, _vendor_and_mode(facts, bug, example)

    def command(case: Case) -> str:
        return commands.for_case(script, file_name, case, *place)

    return {
        "script": script,
        "download": downloads[script],
        "command": command(case),
        "adapted": commands.with_adapted_interpreter(script, file_name, case, *place),
        "workarounds": [(each, command(each.case)) for each in evidence.workarounds(facts, bug)],
        "cases": row.cases,
        **_history(facts, pages, script.cells, bug.timelines, every_log=True),
    }


def _of_tests(facts: Facts, pages: Pages, bug: Bug, row: grid.Row, example: ResultRef | None) -> dict[str, Any]:
    state = (example or (*bug.cells, *bug.masked)[0].ref).state
    file = next(each for each in bug.reproducers if each.id == state.repro)
    tests = Counter(key[0] for key in {cell.ref.state[:2] for cell in (*bug.cells, *bug.masked)})
    first = set(sorted({cell.ref.state[:2] for cell in bug.cells})[:_MOST_TESTS])
    cells = [mark.cell for mark in row.marks.values()]
    shown = {(*cell.ref.state[:2], cell.ref.batch.track) for cell in cells}
    lines = [line for line in bug.timelines if (line.repro, line.case, line.track) in shown]
    return {
        "script": None,
        "command": commands.for_test(file, state.case, *_vendor_and_mode(facts, bug, example)),
        "files": [(facts.bugs.file_link(id), number) for id, number in sorted(tests.items())],
        "cases": grid.of_cases(
            facts, [cell for cell in bug.cells if cell.ref.state[:2] in first], facts.judges[bug].is_evidence
        ),
        **_history(facts, pages, cells, lines, every_log=True),
    }


def write_test_file(facts: Facts, pages: Pages, file: Reproducer, row: grid.Row, download: Download) -> None:
    eventful = sorted(suites.eventful(file), key=lambda cell: not cell.ref.state.red)
    names = list(dict.fromkeys(cell.ref.state.case for cell in eventful))
    listed = set(names[:_MOST_TESTS])
    lines = [line for line in file.timelines if line.case in listed and evidence.is_eventful(line)]
    pages.put(
        file.link.page,
        "test_file",
        file=file,
        row=row,
        download=download,
        bugs=facts.bugs.in_file(file),
        cases=grid.of_cases(facts, [cell for cell in file.cells if cell.ref.state.case in listed]),
        unlisted=len(names) - len(listed),
        quiet=sorted({cell.ref.state.case for cell in file.cells}.difference(names)),
        **_history(facts, pages, eventful[:_MOST_TESTS], lines[:_MOST_TESTS], every_log=False),
    )


def _history(
    facts: Facts, pages: Pages, cells: Sequence[Cell], lines: Sequence[Timeline], *, every_log: bool
) -> dict[str, Any]:
    """Return the values of `evidence.html`."""
    outcomes = evidence.outcomes(facts, pages.out, cells, lines, every_log=every_log)
    order = {column.track: number for number, column in enumerate(facts.columns)}
    observed = [line for line in lines if line.observed]
    observed.sort(key=lambda line: (line.spans[-1].last.state.role, line.case, order[line.track]))
    return {
        "anchors": {(cell.ref.state.repro, anchor(cell.ref.state.case, cell.ref.batch.track)) for cell in cells},
        "failures": [each for each in outcomes if each.has_failure],
        "others": [each for each in outcomes if not each.has_failure],
        "eventful": [line for line in observed if evidence.is_eventful(line)],
        "uneventful": [line for line in observed if not evidence.is_eventful(line)],
        "changes": evidence.events(lines),
    }
