"""What the header and the results folder say about one reproducer, in words."""

from __future__ import annotations

import shlex
from dataclasses import dataclass

from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import cells
from pytest_kernrepro.history.records import CLEAN, OBSERVED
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


def proven_on(case: Case, repro: Repro, known: list[Status]) -> list[str]:
    """The stacks where a workaround's values were right while a bug case failed. Elsewhere a pass proves nothing."""
    bugs = {each.name for each in repro.cases if each.role == "bug"}
    failing = {(each.stack, each.build) for each in known if each.case in bugs and each.verdict not in CLEAN}
    passed = (each for each in known if each.case == case.name and each.verdict in CLEAN and each.mode != "compile")
    return [each.stack for each in passed if (each.stack, each.build) in failing]


def command(repro: Repro, case: Case) -> str:
    """The shell command that runs a case."""
    variables = (f"{name}={shlex.quote(value)}" for name, value in case.env.items())
    return " ".join([*variables, shlex.join(["python", repro.path.name, *case.args])])


def in_words(condition: Condition) -> str:
    return ", ".join(f"{key} {' or '.join(values)}" for key, values in condition.items())
