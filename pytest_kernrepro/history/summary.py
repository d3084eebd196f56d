"""Puts into words what the header and the results folder say about one reproducer."""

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
            ref.state.case,
            ref.batch.stack,
            ref.state.verdict,
            history.label(ref.batch.build),
            place_of(history, ref.batch)[2],
            minute(ref.batch.time),
            ref.state.configs,
        )
        for ref in (cell.ref for cell in cells)
        if ref.state.verdict in OBSERVED
    ]


def proven_on(history: History, cells: Sequence[Cell], case: Case) -> list[str]:
    """Return the stacks, other than compile-only ones, where a workaround ran clean while a bug case failed."""
    refs = proven_workarounds(cells)
    return [r.batch.stack for r in refs if r.state.case == case.name and place_of(history, r.batch)[2] != "compile"]


def in_words(condition: Condition) -> str:
    return ", ".join(f"{key} {' or '.join(values)}" for key, values in condition.items())
