"""Runs variants of a case side by side."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Generic, TypeVar

from pytest_kernrepro.engine.runner import Runner

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")

#: Each job holds a Python with torch loaded, and a search rarely has more than this to try at once.
_MOST_JOBS = 8


def default_jobs(runner: Runner) -> int:
    """One for each core, and for each slot on a device. Behind a launcher each would queue for a node of its own."""
    if runner.stack.launcher:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, len(runner.profile.cards) * runner.stack.slots or cores, _MOST_JOBS)


class Pool:
    """Lanes of runners, each lane with one runner for each stack. The first lane is the caller's own runners."""

    def __init__(self, runners: list[Runner], jobs: int | None = None) -> None:
        count = jobs or default_jobs(runners[0])
        more = ([each.another() for each in runners] for _ in range(count - 1))
        self._lanes = [runners, *more]

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *exception: object) -> None:
        for lane in self._lanes[1:]:
            for runner in lane:
                runner.close()

    def map(
        self, work: Callable[[list[Runner], _Item], _Value], items: Iterable[_Item]
    ) -> Iterator[tuple[_Item, _Value]]:
        """In the order of the items, which are taken only as lanes fall free. Read it to the end."""
        free = self._lanes[::-1]
        running: deque[_Task[_Item, _Value]] = deque()
        source = iter(items)
        while True:
            while free and (item := next(source, None)) is not None:
                running.append(_Task(work, free.pop(), item))
            if not running:
                return
            task = running.popleft()
            yield task.item, task.future.result()
            free.append(task.lane)


class _Task(Generic[_Item, _Value]):
    """A daemon thread, so that Ctrl-C need not wait for a case that hangs."""

    def __init__(self, work: Callable[[list[Runner], _Item], _Value], lane: list[Runner], item: _Item) -> None:
        self.lane, self.item = lane, item
        self.future: Future[_Value] = Future()
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    def _run(self, work: Callable[[list[Runner], _Item], _Value]) -> None:
        try:
            self.future.set_result(work(self.lane, self.item))
        except Exception as error:
            self.future.set_exception(error)
