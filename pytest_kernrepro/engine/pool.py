"""Runs variants of a case side by side."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import partial
from queue import SimpleQueue
from typing import ParamSpec, TypeVar

from pytest_kernrepro.engine.runner import Runner

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")
_Arguments = ParamSpec("_Arguments")
_Calls = SimpleQueue[Callable[[], None]]

#: Each job holds a Python with torch loaded, and a search rarely has more than this to try at once.
_MOST_JOBS = 8


def _default_jobs(runner: Runner) -> int:
    """Return one for each core or device slot, but only one behind a launcher, where each would queue for a node."""
    if runner.stack.launcher:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, len(runner.probed.cards) * runner.stack.slots or cores, _MOST_JOBS)


class Pool(AbstractContextManager["Pool"]):
    """Holds lanes of runners, each with one runner for each stack. The first lane is the caller's own runners."""

    def __init__(self, runners: list[Runner], jobs: int | None = None) -> None:
        count = jobs or _default_jobs(runners[0])
        self._lanes = [runners, *([each.another() for each in runners] for _ in range(count - 1))]

    def __exit__(self, *exception: object) -> None:
        for lane in self._lanes[1:]:
            for runner in lane:
                runner.close()

    def map(
        self, work: Callable[[list[Runner], _Item], _Value], items: Iterable[_Item]
    ) -> Iterator[tuple[_Item, _Value]]:
        """Yield each item with its value, in order. Items are taken only as lanes fall free. Read this to the end."""
        free = self._lanes[::-1]
        running: deque[tuple[_Item, list[Runner], Future[_Value]]] = deque()
        for_main_thread: _Calls = SimpleQueue()
        source = iter(items)
        while True:
            while free and (item := next(source, None)) is not None:
                lane, value = free.pop(), Future[_Value]()
                running.append((item, lane, value))
                _Worker(partial(work, lane, item), value, for_main_thread).start()
            if not running:
                return
            item, lane, value = running.popleft()
            while not value.done():
                for_main_thread.get()()
            yield item, value.result()
            free.append(lane)


class _Worker(threading.Thread):
    """Does one piece of work. It is a daemon, so that Ctrl-C need not wait for a case that hangs."""

    def __init__(self, work: Callable[[], _Value], value: Future[_Value], for_main_thread: _Calls) -> None:
        super().__init__(daemon=True)
        self._work, self._value, self.for_main_thread = work, value, for_main_thread

    def run(self) -> None:
        try:
            self.for_main_thread.put(partial(self._value.set_result, self._work()))
        except Exception as error:
            self.for_main_thread.put(partial(self._value.set_exception, error))


def in_main_thread(function: Callable[_Arguments, _Value]) -> Callable[_Arguments, _Value]:
    """Make a pool's threads hand their calls of the function to the main thread, where an exception ends the `map`.

    Whatever matches a signature needs this, because only the main thread can stop a regex that never finishes.
    """

    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Value:
        if not isinstance(thread := threading.current_thread(), _Worker):
            return function(*args, **kwargs)
        value: Future[_Value] = Future()
        thread.for_main_thread.put(lambda: value.set_result(function(*args, **kwargs)))
        return value.result()

    return call
