"""Stops a case that has used up its time, or would take the machine's memory or disk, and the run with them."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
import time

from ..case import notes
from ..common import files, processes
from .parents import IMPORT_TIME

_GIB = 1024**3
_MOST_DISK = 20 * _GIB
#: The seconds between two lines of progress, and before the first.
_PROGRESS_EVERY = 10.0
#: A case may spend this many times its timeout on compiles that end, so that one which compiles for ever ends too.
_MOST_COMPILING = 24


class Limits:
    def __init__(self, folder: str, memory: int | None) -> None:
        self._folder = folder
        self._memory = memory or processes.machine_memory() // 2
        self._free = shutil.disk_usage(folder).free
        self._disk = min(_MOST_DISK, self._free // 2)

    def exceeded(self, pids: list[int]) -> str:
        """Return a sentence on what the case has used too much of, or ""."""
        # The resident sizes are quick to read, but count the pages that forked processes share many times.
        resident = _memory_of(pids, "status", "VmRSS")
        if resident > self._memory and not 0 < _memory_of(pids, "smaps_rollup", "Pss") <= self._memory:
            return f"it took over {self._memory / _GIB:.2f} GiB of memory; if it must, raise the stack's `memory`"
        taken = self._free - shutil.disk_usage(self._folder).free
        if taken > self._disk and files.size_of(self._folder) + _unlisted_bytes(pids) > self._disk:
            return f"it wrote over {self._disk / _GIB:.2f} GiB of files, which is more than a case may"
        return ""


def _memory_of(pids: list[int], file: str, field: str) -> int:
    sizes = (re.search(rf"^{field}:\s*(\d+) kB", files.text(f"/proc/{pid}/{file}"), re.M) for pid in pids)
    return sum(int(size.group(1)) * 1024 for size in sizes if size)


def _unlisted_bytes(pids: list[int]) -> int:
    """Return the size of the open files that no folder lists, such as a `tempfile.TemporaryFile`."""
    sizes = {}
    for path in (path for pid in pids for path in glob.glob(f"/proc/{pid}/fd/*")):
        with contextlib.suppress(OSError):
            file = os.stat(path)
            if not file.st_nlink:
                sizes[file.st_dev, file.st_ino] = file.st_blocks * 512
    return sum(sizes.values())


class CaseClock:
    """Starts when the case has done its leading imports. Compiles that have ended do not count against it."""

    def __init__(self, folder: str, timeout: float) -> None:
        self._folder, self._timeout = folder, timeout
        self._began = self._now = self._reported_at = time.monotonic()
        self._started: float | None = None
        self._compiles: list[str] = []  # the name of each kernel that has been compiled
        self._compiling = 0.0
        self._reported = 0

    def update(self) -> None:
        self._now = time.monotonic()
        imported = self._now - self._began > IMPORT_TIME or os.path.exists(os.path.join(self._folder, notes.STARTED))
        if self._started is None and imported:
            self._started = self._now
        whole_lines = files.text(os.path.join(self._folder, notes.COMPILES)).split("\n")[:-1]
        for line in whole_lines[len(self._compiles) :]:
            seconds, _, name = line.partition(" ")
            self._compiling += float(seconds)
            self._compiles.append(name)

    def hangs(self) -> bool:
        return self._started is not None and self._now - self._started - self._compiling > self._timeout

    def endless_compiling_reason(self) -> str:
        """Return why a case that keeps compiling must be stopped, or "" while it may go on."""
        if self._compiling <= _MOST_COMPILING * self._timeout:
            return ""
        return (
            f"it was still compiling after {len(self._compiles)} kernels and {self._compiling:.0f} s, "
            "which is no hang: raise its `timeout`, or give a compile stack `configs: first`"
        )

    def progress(self) -> str:
        """Return a line for the user if one is due, or else ""."""
        count = len(self._compiles)
        if count == self._reported or self._now - self._reported_at < _PROGRESS_EVERY:
            return ""
        self._reported, self._reported_at = count, self._now
        return f"{count} compiled in {self._now - self._began:.0f} s, the last being {self._compiles[-1]}"
