"""Works out which bugs each vendor has had open, and for how long."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from math import inf

from pytest_kernrepro.dashboard.names import MODES
from pytest_kernrepro.history.records import CLEAN, DAY, FAILING, ResultRef
from pytest_kernrepro.history.timeline import Timeline

#: A case that its stack has not run for this long is taken to be removed, and is no longer counted.
RETIRED_DAYS = 30
#: On a shorter axis, the order in which one night's stacks ran would look like a trend.
SHORTEST_AXIS = 7 * DAY
WIDTH, HEIGHT = 300, 100


@dataclass(frozen=True)
class Bug:
    """Describes a reproducer whose bug is open for one vendor in one mode."""

    vendor: str
    mode: str
    since: float
    last: ResultRef
    stacks: list[str]


@dataclass(frozen=True)
class Plot:
    vendor: str
    mode: str
    steps: list[tuple[float, int]]  # from this time on, this many were open
    end: float  # the last result

    @property
    def peak(self) -> int:
        return max(count for _, count in self.steps)

    def path(self, start: float, end: float, top: int) -> tuple[str, tuple[float, float]]:
        """Return the SVG path of the step line in a box of WIDTH by HEIGHT, and the point where it ends."""
        steps = [*self.steps, (self.end, self.steps[-1][1])]
        xs = {round(WIDTH - (end - time) / (end - start or 1) * WIDTH): count for time, count in steps}
        corners = [(x, round(HEIGHT - count / top * HEIGHT, 1)) for x, count in xs.items()]
        return "M{} {}".format(*corners[0]) + "".join(f"H{x}V{y}" for x, y in corners[1:]), corners[-1]


def open_periods(line: Timeline, latest: float) -> Iterator[tuple[float, float]]:
    """Yield each period from a first failure to the next clean run. One still open at `latest` ends at `inf`."""
    since = None
    for span in line.spans:
        state, time = span.first.state, span.first.batch.time
        if since is None:
            failing = state.verdict in FAILING or (state.verdict == "flaky" and state.declared_flaky)
            since = time if failing and state.role == "bug" else None
        elif state.verdict in CLEAN or (state.verdict == "skip" and span is line.spans[-1]):
            yield since, time
            since = None
    if since is not None:
        retired = line.spans[-1].last.batch.time + RETIRED_DAYS * DAY
        yield since, retired if retired < latest else inf


def open_bugs(timelines: Iterable[Timeline]) -> tuple[list[Bug], list[Plot]]:
    """Return the open bugs, oldest first, and a plot for each vendor and mode."""
    groups: dict[tuple[str, str], list[Timeline]] = {}
    for line in timelines:
        groups.setdefault((line.vendor, line.mode), []).append(line)
    bugs, plots = [], []
    for (vendor, mode), lines in sorted(groups.items(), key=lambda item: (list(MODES).index(item[0][1]), item[0][0])):
        start = min(line.spans[0].first.batch.time for line in lines)
        end = max(line.spans[-1].last.batch.time for line in lines)
        periods: dict[str, list[tuple[float, float]]] = {}
        still_open: dict[str, list[Timeline]] = {}
        for line in lines:
            for period in open_periods(line, end):
                periods.setdefault(line.repro, []).append(period)
                if period[1] == inf:
                    still_open.setdefault(line.repro, []).append(line)
        joined = {repro: _union(each) for repro, each in periods.items()}
        for repro, where in still_open.items():
            last = max((line.spans[-1].last for line in where), key=lambda ref: ref.batch.time)
            bugs.append(Bug(vendor, mode, joined[repro][-1][0], last, sorted({line.track for line in where})))
        plots.append(Plot(vendor, mode, _steps(start, [period for each in joined.values() for period in each]), end))
    return sorted(bugs, key=lambda bug: (bug.since, bug.last.state.repro)), plots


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
