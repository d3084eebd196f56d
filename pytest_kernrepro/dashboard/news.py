"""Picks the recent changes for the first page, and says what caused a change."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from pytest_kernrepro.dashboard.facts import Facts
from pytest_kernrepro.dashboard.names import Link
from pytest_kernrepro.history import components
from pytest_kernrepro.history.compare import ORDER
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.records import ResultBatch, ResultRef
from pytest_kernrepro.history.timeline import Change

DAYS = 7
HEADLINES = 4
FIRST_RESULT = "first result on this stack"
_ORDER = (*ORDER[:2], "fail", *ORDER[2:])  # a first result that fails has not broken


class Why(NamedTuple):
    """Says what differs between two results."""

    note: str
    components: tuple[components.Component, ...] = ()
    more: int = 0  # how many other components differ


@dataclass(frozen=True)
class News:
    """Groups the changes of one kind and cause that happened to a bug, on any stack."""

    kind: str
    link: Link
    why: Why
    changes: list[Change]

    @property
    def ref(self) -> ResultRef:
        return self.changes[0].after

    @property
    def batches(self) -> list[ResultBatch]:
        """One for each track."""
        return list({change.after.batch.track: change.after.batch for change in self.changes}.values())


def since(facts: Facts, time: float) -> list[News]:
    """Return the changes from that time on, worst first. A first result is news only if it is red."""
    groups: dict[tuple[str, Link, Why], list[Change]] = {}
    for line in facts.timelines:
        for change in line.changes:
            state = change.after.state
            is_news = change.after.batch.time >= time and (change.before or state.red)
            if is_news and line.place not in facts.bugs.left_out[line.repro]:
                key = (change.kind if change.before else state.verdict, link_of(facts, change))
                groups.setdefault((*key, why(facts.history, change)), []).append(change)
    found = [News(*key, changes) for key, changes in groups.items()]
    found.sort(key=lambda item: (_ORDER.index(item.kind), -item.ref.batch.time))
    # One bad upgrade must not push every fix off the first screen.
    turns = [(turn, item) for _, items in groupby(found, lambda item: item.kind) for turn, item in enumerate(items)]
    first = {id(item) for _, item in sorted(turns, key=lambda pair: pair[0])[:HEADLINES]}
    return sorted(found, key=lambda item: id(item) not in first)


def link_of(facts: Facts, change: Change) -> Link:
    """Return the page of the bug that came or, for a fix, of the one that went."""
    return facts.bugs.link_of((change.before if change.before and change.kind == "fixed" else change.after).state)


def why(history: History, change: Change) -> Why:
    if change.before is None:
        return Why(FIRST_RESULT)
    return between(history, change.before.batch.build_key, change.after.batch.build_key)._replace(note=change.note)


def between(history: History, old: str | None, new: str | None) -> Why:
    return Why("", *components.foremost(history.difference(old, new)))
