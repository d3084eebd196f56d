"""Asks the history once for everything that several pages need."""

from __future__ import annotations

from functools import cache, partial

from pytest_kernrepro.dashboard import hardware, reproducers
from pytest_kernrepro.dashboard.bugs import Bugs
from pytest_kernrepro.dashboard.columns import Columns
from pytest_kernrepro.dashboard.releases import Releases
from pytest_kernrepro.dashboard.standings import Judge
from pytest_kernrepro.history import latest
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.timeline import timelines


class Facts:
    def __init__(self, history: History, now: float, stale_before: float) -> None:
        self.history, self.now, self.stale_before = history, now, stale_before
        self.cells = latest.cells(history)
        self.statuses = latest.stack_statuses(history)
        self.timelines = timelines(history)
        self.reproducers = reproducers.gather(history, self.cells, self.timelines)
        self.test_files = [each for each in self.reproducers if each.is_test_file]
        self.placing = Columns(history, self.cells, self.statuses, stale_before)
        self.bugs = Bugs(history, self.reproducers, self.placing)
        #: Given the packages that a bug depends on, this compares builds.
        self.releases = cache(partial(Releases, history))
        self.judges = {
            bug: Judge(history, self.bugs, bug, self.placing, self.releases(bug.packages), stale_before)
            for bug in self.bugs
        }
        self.standings = {bug: judge.standings() for bug, judge in self.judges.items()}
        self.columns = self.placing.in_order(each.vendor for own in self.standings.values() for each in own)
        self.label = cache(self._label)

    def _label(self, id: str | None) -> str:
        return hardware.label(build) if (build := self.history.build(id)) else ""
