"""What the header and the results folder say about one reproducer, in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_kernrepro.history.display import minute
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import Cell, proven_workarounds
from pytest_kernrepro.history.records import OBSERVED
from pytest_kernrepro.history.timeline import place_of
from pytest_kernrepro.model import Case, Condition


@dataclass(frozen=True)
class Status:
    """The latest verdict of one case on one stack."""

    case: str
    stack: str
    verdict: str
    build: str  # its label
    mode: str
    time: str
    configs: str


def statuses(history: History, cells: Sequence[Cell]) -> list[Status]:
    return [
        Status(
            point.state.case,
            point.batch.stack,
            point.state.verdict,
            history.label(point.batch.build),
            place_of(history, point.batch)[2],
            minute(point.batch.time),
            point.state.configs,
        )
        for point in (cell.ref for cell in cells)
        if point.state.verdict in OBSERVED
    ]


def proven_on(history: History, cells: Sequence[Cell], case: Case) -> list[str]:
    """The stacks where a workaround ran clean while a bug case failed, less those that check no values."""
    points = proven_workarounds(cells)
    return [p.batch.stack for p in points if p.state.case == case.name and place_of(history, p.batch)[2] != "compile"]


def in_words(condition: Condition) -> str:
    return ", ".join(f"{key} {' or '.join(values)}" for key, values in condition.items())
