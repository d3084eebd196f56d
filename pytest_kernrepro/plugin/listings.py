"""Lets xdist's workers share their lists of tests, so that all collect the same ids and only one asks the stacks."""

from __future__ import annotations

import fcntl
import json
from collections.abc import Callable
from pathlib import Path
from typing import IO

from pytest_kernrepro.engine.testfiles import OneTest
from pytest_kernrepro.model import digest


class Listings:
    """The first worker that needs a list makes all of them, while the others wait for the end of its collection."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock: IO[str] | None = None

    def get(self, key: str, make: Callable[[], tuple[OneTest, ...]]) -> tuple[OneTest, ...]:
        path = self._folder / digest(key)
        if not path.exists() and self._lock is None:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self._lock = (self._folder / "lock").open("w")
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            if path.exists():
                self.close()
        if path.exists():
            return tuple(OneTest(**{**test, "marks": tuple(test["marks"])}) for test in json.loads(path.read_text()))
        tests = make()
        names = ("name", "line", "marks", "time_to_collect")
        unfinished = path.with_suffix(".new")
        unfinished.write_text(json.dumps([{name: getattr(test, name) for name in names} for test in tests]))
        unfinished.rename(path)
        return tests

    def close(self) -> None:
        if self._lock:
            self._lock.close()
            self._lock = None
