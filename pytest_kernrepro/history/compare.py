"""What changed between two sets of results."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_kernrepro.history import components
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import Key, newest
from pytest_kernrepro.history.records import CLEAN, FAILING, OBSERVED, Point, Sheet
from pytest_kernrepro.history.timeline import Change, place_of, step
from pytest_kernrepro.history.words import minute
from pytest_kernrepro.model import KernreproError
from pytest_kernrepro.text import quoted, suggest

#: Worst first.
ORDER = ("regressed", "broken", "changed", "flaky", "fixed")
_SHORTEST_PREFIX = 4


@dataclass(frozen=True)
class Side:
    name: str
    sheets: Sequence[Sheet]  # oldest first

    @property
    def build(self) -> str | None:
        return next((sheet.build for sheet in reversed(self.sheets) if sheet.build), None)


@dataclass(frozen=True)
class Comparison:
    a: Side
    b: Side
    compared: int  # how many cases were observed on both sides
    changes: list[Change]
    components: list[components.Component]
    unneeded: list[Key]  # the workarounds that B no longer needs
    only_a: list[Point]  # observed in A; skipped, in error or not run in B
    only_b: list[Point]  # failing or flaky in B, and not observed in A
    same_mode: bool

    @property
    def worse(self) -> bool:
        """Whether B fails where A did not, or fails in a new way that no header describes."""
        return any(_is_worse(change) for change in self.changes)


def _is_worse(change: Change) -> bool:
    if change.kind == "flaky":
        return change.before is not None and change.before.state.verdict in CLEAN
    return change.kind != "fixed" and not (change.kind == "changed" and change.after.state.verdict == "xfail")


def compare(history: History, a: Side, b: Side) -> Comparison:
    old, new = newest(history, a.sheets, OBSERVED), newest(history, b.sheets, OBSERVED)
    both = sorted(old.keys() & new.keys())
    changes = [Change(kind, old[key], new[key]) for key in both if (kind := step(old[key].state, new[key].state))]
    sheets = {point.sheet for key in both for point in (old[key], new[key])}
    same_mode = len({place_of(history, sheet)[2] for sheet in sheets}) < 2
    return Comparison(
        a=a,
        b=b,
        compared=len(both),
        changes=sorted(changes, key=lambda change: ORDER.index(change.kind)),
        components=history.difference(a.build, b.build),
        unneeded=_unneeded(history, old, {k: p for k, p in new.items() if _stands(p, b)}) if same_mode else [],
        only_a=[old[key] for key in sorted(old.keys() - new.keys())],
        only_b=[new[key] for key in sorted(new.keys() - old.keys()) if new[key].state.verdict not in CLEAN],
        same_mode=same_mode,
    )


def _stands(point: Point, side: Side) -> bool:
    """A clean run on an earlier build is no reason to delete a workaround."""
    return point.state.verdict not in CLEAN or point.sheet.build == side.build


def _unneeded(history: History, old: Mapping[Key, Point], new: Mapping[Key, Point]) -> list[Key]:
    """The workarounds of reproducers whose bug cases failed in A and, with the same script, all run clean in B."""
    bugs = [(key, point) for key, point in old.items() if point.state.role == "bug" and point.state.verdict in FAILING]
    cured = {key[0] for key, _ in bugs}
    cured -= {key[0] for key, point in bugs if key not in new or new[key].state.script != point.state.script}
    cured -= {key[0] for key, point in new.items() if point.state.role == "bug" and point.state.verdict not in CLEAN}
    scripts = {(key[0], point.state.script) for key, point in new.items() if key[0] in cured}
    return sorted({s[:2] for s in history.states if s.role == "workaround" and (s.repro, s.script) in scripts})


def with_previous_runs(history: History, since: float | None = None) -> list[Comparison]:
    """Each stack's last run, or all its runs from `since` on, against what was known before."""
    found = []
    for stack, sheets in sorted(history.stacks.items()):
        recent = [s for s in sheets if (s.run == sheets[-1].run if since is None else s.time >= since)]
        earlier = [s for s in sheets if (s.run != sheets[-1].run if since is None else s.time < since)]
        found.append(compare(history, _dated(stack, earlier), _dated(stack, recent)))
    return found


def _dated(stack: str, sheets: Sequence[Sheet]) -> Side:
    return Side(f"{stack} at {minute(sheets[-1].time)}" if sheets else stack, sheets)


def between(history: History, first: str, second: str) -> list[Comparison]:
    """Two stacks, builds or runs. A run of several stacks is compared stack by stack."""
    a, b = _resolve(history, first), _resolve(history, second)
    if len(a) == len(b) == 1:
        pairs = [(*a.values(), *b.values())]
    else:
        pairs = [
            (a.get(stack, Side(first, ())), b.get(stack, Side(second, ()))) for stack in sorted(a.keys() | b.keys())
        ]
    found = [compare(history, *pair) for pair in pairs]
    if not any(comparison.compared for comparison in found):
        raise KernreproError(f"no case has a verdict in both {first} and {second}, so there is nothing to compare")
    return found


def _resolve(history: History, name: str) -> dict[str, Side]:
    """The sides that a name stands for, by stack."""
    if name in history.stacks:
        return {name: Side(name, history.stacks[name])}
    if any(name in run.stacks for run in history.runs):
        raise KernreproError(f"the stack {quoted(name)} has never given a result: `kernrepro status` says why")
    builds = {sheet.build for sheet in history.sheets if sheet.build}
    runs = {run.id for run in history.runs}
    file = os.path.basename(name).removesuffix(".jsonl") + ".jsonl"
    matches = {name} & (builds | runs)
    matches = matches or {run.id for run in history.runs for p in run.parts if os.path.basename(p.file) == file}
    matches = matches or {id for id in builds | runs if len(name) >= _SHORTEST_PREFIX and id.startswith(name)}
    if len(matches) > 1:
        raise KernreproError(f"{quoted(name)} could be any of {quoted(sorted(matches))}: give more of the id")
    if not matches:
        hint = suggest(name, filter(str.isprintable, history.stacks))
        raise KernreproError(
            f"{history.folder} has no stack, build or run {quoted(name)}. `kernrepro status` shows ids; {hint}"
        )
    [id] = matches
    if id in builds:
        sheets = [sheet for sheet in history.sheets if sheet.build == id]
        return {sheets[-1].stack: Side(f"build {id}", sheets)}
    by_stack = {stack: [sheet for sheet in sheets if sheet.run == id] for stack, sheets in history.stacks.items()}
    return {stack: Side(f"{stack} in run {id}", sheets) for stack, sheets in by_stack.items() if sheets}
