"""Finds a test file's cases in the results. Only a stack's pytest can list them, and `accept` runs nothing."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import Cell
from pytest_kernrepro.history.records import ResultRef
from pytest_kernrepro.model import Case, Repro


def with_tests(repro: Repro, history: History, cells: Sequence[Cell], script: str) -> Repro:
    """Return the test file with a case for each test that has a result, less those that an edit has removed."""
    points = [cell.ref for cell in cells]
    whole_runs = {run.id for run in history.runs if run.whole}
    listed = {point.batch.track for point in points if point.state.script == script and point.batch.run in whole_runs}

    def was_removed(point: ResultRef) -> bool:
        function = point.state.case.partition("[")[0].rpartition("::")[2]
        is_absent = point.batch.track in listed or (function != "default" and function not in repro.source)
        return point.state.script != script and is_absent

    names = sorted({point.state.case for point in points if not was_removed(point)})
    return dataclasses.replace(repro, cases=tuple(map(Case, names)))
