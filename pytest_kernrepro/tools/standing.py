"""What the header and the results folder say about one reproducer, in words."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import cells, proven_workarounds
from pytest_kernrepro.history.records import OBSERVED
from pytest_kernrepro.history.timeline import place_of
from pytest_kernrepro.history.words import minute
from pytest_kernrepro.model import Case, Condition, Repro


@dataclass(frozen=True)
class Status:
    """The latest verdict of one case on one stack."""

    case: str
    stack: str
    verdict: str
    build: str  # its label
    mode: str
    time: str


def statuses(history: History, repro: Repro) -> list[Status]:
    found = []
    for point in (cell.point for cell in cells(history)):
        if point.state.repro == repro.id and point.state.verdict in OBSERVED:
            build = history.build(point.sheet.build)
            label, mode = (build.label, build.mode) if build else ("unknown build", "")
            found.append(
                Status(point.state.case, point.sheet.stack, point.state.verdict, label, mode, minute(point.sheet.time))
            )
    return found


def proven_on(history: History, repro: Repro, case: Case) -> list[str]:
    """The stacks where a workaround ran clean while a bug case failed, less those that check no values."""
    points = proven_workarounds([cell for cell in cells(history) if cell.point.state.repro == repro.id])
    return [p.sheet.stack for p in points if p.state.case == case.name and place_of(history, p.sheet)[2] != "compile"]


def in_words(condition: Condition) -> str:
    return ", ".join(f"{key} {' or '.join(values)}" for key, values in condition.items())
