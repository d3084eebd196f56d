"""Sums up test files, so that no page needs a row for each test."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from posixpath import dirname

from pytest_kernrepro.dashboard import evidence, grid
from pytest_kernrepro.dashboard.facts import Facts
from pytest_kernrepro.dashboard.names import Link
from pytest_kernrepro.dashboard.reproducers import Reproducer
from pytest_kernrepro.history.latest import Cell

_MOST_ROWS = 12


def by_file(facts: Facts) -> list[grid.Row]:
    rows = [grid.of_tests(facts, file.link, _counted(facts, [file])) for file in facts.test_files]
    return sorted(rows, key=lambda row: row.urgency)


def in_a_few_rows(facts: Facts, files: list[grid.Row]) -> list[grid.Row]:
    """Return the rows of the files if they are few, and otherwise one for each of the deepest folders that are."""
    if len(files) <= _MOST_ROWS:
        return files
    folders = {file: dirname(file.id) for file in facts.test_files}
    while len(set(folders.values())) > _MOST_ROWS:
        deepest = max(folder.count("/") for folder in folders.values())
        folders = {file: dirname(f.strip("/")) if f.count("/") == deepest else f for file, f in folders.items()}
    groups: dict[str, list[Reproducer]] = defaultdict(list)
    for file, folder in folders.items():
        groups[folder].append(file)
    return [
        grid.of_tests(facts, Link("suites.html", f"{folder or '.'}/"), _counted(facts, own))
        for folder, own in sorted(groups.items())
    ]


def _counted(facts: Facts, files: Sequence[Reproducer]) -> list[Cell]:
    left_out = facts.bugs.left_out
    return [cell for file in files for cell in file.cells if facts.placing.of(cell).place not in left_out[file.id]]


def eventful(file: Reproducer) -> list[Cell]:
    """Return the latest result of each test on each stack where it has failed, or where its last run gave an error."""
    failed = {(line.case, line.track) for line in file.timelines if evidence.is_eventful(line)}
    return [
        cell
        for cell in file.cells
        if cell.error or cell.ref.state.verdict == "error" or (cell.ref.state.case, cell.ref.batch.track) in failed
    ]
