"""Lists each test file once for each stack, so that every xdist worker collects the same ids in the same order."""

from __future__ import annotations

import fcntl
import json
from collections.abc import Callable
from pathlib import Path

from pytest_kernrepro.engine.testfiles import OneTest
from pytest_kernrepro.model import digest


def shared(folder: Path, key: str, make: Callable[[], tuple[OneTest, ...]]) -> tuple[OneTest, ...]:
    """Return the tests for a key. The first worker to ask lists them, and the others wait and read its file."""
    folder.mkdir(mode=0o700, exist_ok=True)
    with open(folder / digest(key), "a+", encoding="ascii") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if text := file.read():
            return tuple(
                OneTest(name, line=line, marks=tuple(marks), time_to_collect=seconds)
                for name, line, marks, seconds in json.loads(text)
            )
        tests = make()
        file.write(json.dumps([(test.name, test.line, test.marks, test.time_to_collect) for test in tests]))
        return tests
