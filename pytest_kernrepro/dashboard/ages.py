"""Works out which bugs each vendor has had open, and for how long."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from math import inf

from pytest_kernrepro.dashboard.bugs import Bug
from pytest_kernrepro.dashboard.facts import Facts
from pytest_kernrepro.dashboard.names import MODES
from pytest_kernrepro.dashboard.standings import Standing
from pytest_kernrepro.history.records import DAY
from pytest_kernrepro.history.timeline import Timeline, place_of

#: A case that its stack has not run for this long is taken to be removed, and is no longer counted.
RETIRED_DAYS = 30
#: On a shorter axis, the order in which one night's stacks ran would look like a trend.
SHORTEST_AXIS = 7 * DAY
WIDTH, HEIGHT = 300, 100


@dataclass(frozen=True)
class OpenBug:
    """Describes a bug that fails on a stack of one vendor in one mode."""

    bug: Bug
    vendor: str
    mode: str
    since: float
    last: float
    stacks: list[str]
    standing: Standing | None

    @property
    def has_a_fix(self) -> bool:
        return self.standing is not None and self.standing.state == "fixed"


@dataclass(frozen=True)
class Plot:
    vendor: str
    mode: str
    steps: list[tuple[float, int]]  # from this time on, this many were open
    end: float  # the last result
    with_a_fix: int  # how many of those that are open now are fixed in a newer release

    @property
    def peak(self) -> int:
        return max(count for _, count in self.steps)

    def path(self, start: float, end: float, top: int) -> tuple[str, tuple[float, float]]:
        """Return the SVG path of the step line in a box of WIDTH by HEIGHT, and the point where it ends."""
        steps = [*self.steps, (self.end, self.steps[-1][1])]
        xs = {round(WIDTH - (end - time) / (end - start or 1) * WIDTH): count for time, count in steps}
        corners = [(x, round(HEIGHT - count / top * HEIGHT, 1)) for x, count in xs.items()]
        return "M{} {}".format(*corners[0]) + "".join(f"H{x}V{y}" for x, y in corners[1:]), corners[-1]


def _open_periods(facts: Facts, bug: Bug, line: Timeline, latest: float) -> Iterator[tuple[float, float]]:
    """Yield each period from a first failure to the next clean run. One still open at `latest` ends at `inf`."""
    since = None
    for span in line.spans:
        state, time = span.first.state, span.first.batch.time
        shows = facts.bugs.shows(bug, state)
        if since is None:
            since = time if shows and (state.verdict != "flaky" or state.declared_flaky) else None
        elif not shows and (state.verdict != "skip" or span is line.spans[-1]):
            yield since, time
            since = None
    if since is not None:
        retired = line.spans[-1].last.batch.time + RETIRED_DAYS * DAY
        yield since, retired if retired < latest else inf


def open_bugs(facts: Facts) -> tuple[list[OpenBug], list[Plot]]:
    """Return the open bugs, oldest first, and a plot for each vendor and mode."""
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for batch in facts.history.batches:
        if batch.build:
            times[place_of(facts.history, batch)[1:]].append(batch.time)
    periods: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    found = []
    for bug in facts.bugs:
        groups: dict[tuple[str, str], list[Timeline]] = defaultdict(list)
        for line in bug.timelines:
            groups[line.vendor, line.mode].append(line)
        for group, lines in groups.items():
            latest = max(times.get(group, ()), default=0.0)
            own = [(line, period) for line in lines for period in _open_periods(facts, bug, line, latest)]
            joined = _union([period for _, period in own])
            periods[group] += joined
            if still_open := [line for line, (_, end) in own if end == inf]:
                last = max(line.spans[-1].last.batch.time for line in still_open)
                stacks = sorted({line.track for line in still_open})
                standing = next((each for each in facts.standings[bug] if each.vendor == group[0]), None)
                found.append(OpenBug(bug, *group, joined[-1][0], last, stacks, standing))
    order = sorted(times, key=lambda group: (list(MODES).index(group[1]), group[0]))
    fixed = Counter((each.vendor, each.mode) for each in found if each.has_a_fix)
    plots = [Plot(*group, _steps(times[group][0], periods[group]), times[group][-1], fixed[group]) for group in order]
    return sorted(found, key=lambda each: (each.since, each.bug.link)), plots


def _union(periods: list[tuple[float, float]]) -> list[tuple[float, float]]:
    joined: list[tuple[float, float]] = []
    for start, end in sorted(periods):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def _steps(start: float, periods: list[tuple[float, float]]) -> list[tuple[float, int]]:
    deltas = Counter({start: 0})
    deltas.update(opened for opened, _ in periods)
    deltas.subtract(closed for _, closed in periods if closed != inf)
    times = sorted(deltas)
    return list(zip(times, accumulate(deltas[time] for time in times), strict=True))
