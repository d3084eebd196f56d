"""Sums up each vendor: its bugs, what each of its releases fixed and broke, and how long the fixes took."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pytest_kernrepro.dashboard import news
from pytest_kernrepro.dashboard.bugs import Bug
from pytest_kernrepro.dashboard.columns import Column
from pytest_kernrepro.dashboard.facts import Facts
from pytest_kernrepro.dashboard.names import Link
from pytest_kernrepro.dashboard.standings import Standing
from pytest_kernrepro.rules import versions


class _Event(NamedTuple):
    vendor: str
    release: str
    fixed: bool
    link: Link
    build: str | None  # the first that showed the change
    took: float | None = None  # from the first failure on the same stack


@dataclass
class Release:
    name: str
    fixed: set[Link] = field(default_factory=set)
    broken: set[Link] = field(default_factory=set)


@dataclass
class Report:
    vendor: str
    columns: list[Column] = field(default_factory=list)
    standings: list[tuple[Bug, Standing]] = field(default_factory=list)  # worst first
    releases: list[Release] = field(default_factory=list)  # each package's newest first
    fix_times: dict[tuple[Link, str], float] = field(default_factory=dict)  # by bug and release

    @property
    def counts(self) -> Counter[str]:
        return Counter(standing.state for _, standing in self.standings)

    @property
    def median_fix_time(self) -> float:
        return statistics.median(self.fix_times.values())

    @cached_property
    def by_link(self) -> dict[Link, Standing]:
        return {bug.link: standing for bug, standing in self.standings}

    def in_states(self, *states: str) -> list[tuple[Bug, Standing]]:
        return [pair for pair in self.standings if pair[1].state in states]


def reports(facts: Facts) -> list[Report]:
    """Return a report on each vendor that has a column, those with the most open bugs first."""
    found = {column.vendor: Report(column.vendor) for column in facts.columns if column.vendor}
    for column in (column for column in facts.columns if column.vendor and column.track):
        found[column.vendor].columns.append(column)
    pairs = ((bug, each) for bug, own in facts.standings.items() for each in own if each.vendor)
    for bug, standing in sorted(pairs, key=lambda pair: pair[1].rank):
        found[standing.vendor].standings.append((bug, standing))
    releases: dict[str, dict[versions.Key, Release]] = defaultdict(dict)
    for event in (event for event in _events(facts) if event.vendor in found):
        release = releases[event.vendor].setdefault(versions.key(event.release), Release(event.release))
        (release.fixed if event.fixed else release.broken).add(event.link)
        if event.took is not None:
            times, key = found[event.vendor].fix_times, (event.link, release.name)
            times[key] = max(event.took, times.get(key, 0))
    for vendor, by_version in releases.items():
        found[vendor].releases = [by_version[key] for key in sorted(by_version, reverse=True)]
    return sorted(
        found.values(), key=lambda each: (len(each.in_states("fixed", "unseen")) - len(each.standings), each.vendor)
    )


def _events(facts: Facts) -> Iterator[_Event]:
    # An entry or a bisection can name an earlier release than the first one on which a stack saw the fix.
    named = {}
    for bug, own in facts.standings.items():
        for standing in (each for each in own if each.fixes):
            best = standing.fixes[0]
            yield _Event(standing.vendor, best.release, True, bug.link, best.build)
            if best.basis != "results":
                named.update({(bug.link, fix.build): best.release for fix in standing.fixes})
        yield from (
            _Event(each.vendor, turn.release, False, bug.link, turn.build) for each in own for turn in each.breaks
        )
    for event in _changes(facts):
        yield event._replace(release=named.get((event.link, event.build), event.release)) if event.fixed else event


def _changes(facts: Facts) -> Iterator[_Event]:
    """Yield what upgrades changed on single stacks. Edits of a script, settings and downgrades are not the vendor's."""
    for reproducer in facts.reproducers:
        releases, left_out = facts.releases(reproducer.packages), facts.bugs.left_out[reproducer.id]
        for line in (line for line in reproducer.timelines if line.place not in left_out):
            since: float | None = None
            for change in (change for change in line.changes if change.after.state.role == "bug"):
                after, fixed = change.after.batch, change.kind == "fixed"
                if change.kind in ("fixed", "broken", "regressed") and (release := releases.cause_of(change)):
                    took = after.time - since if fixed and since is not None else None
                    yield _Event(line.vendor, release, fixed, news.link_of(facts, change), after.build, took)
                if change.kind in ("first bad", "broken", "regressed"):
                    since = after.time
