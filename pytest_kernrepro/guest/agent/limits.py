"""Stops a case before it takes the machine's memory or disk, and the run with them."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil

from ..common import cache, processes

_GIB = 1024**3
MOST_DISK = 20 * _GIB
_PROPORTIONAL = ("smaps_rollup", "Pss")


class Limits:
    def __init__(self, folder: str, memory: int | None) -> None:
        self._folder = folder
        self._memory = memory or _machine_memory() // 2
        self._free = shutil.disk_usage(folder).free
        self._disk = min(MOST_DISK, self._free // 2)

    def exceeded(self, pids: list[int]) -> str:
        """What the case has used too much of, or ""."""
        # The resident sizes are quick to read, but count the pages that forked processes share many times.
        if _total(pids, "status", "VmRSS") > self._memory and not 0 < _total(pids, *_PROPORTIONAL) <= self._memory:
            return f"it took over {self._memory / _GIB:.2f} GiB of memory; if it must, raise the stack's `memory`"
        taken = self._free - shutil.disk_usage(self._folder).free
        if taken > self._disk and cache.size_of(self._folder) + _nameless(pids) > self._disk:
            return f"it wrote over {self._disk / _GIB:.2f} GiB of files, which is more than a case may"
        return ""


def _total(pids: list[int], file: str, field: str) -> int:
    sizes = (re.search(rf"^{field}:\s*(\d+) kB", processes.read(f"/proc/{pid}/{file}"), re.M) for pid in pids)
    return sum(int(size.group(1)) * 1024 for size in sizes if size)


def _nameless(pids: list[int]) -> int:
    """The bytes of open files that no folder lists, such as a `tempfile.TemporaryFile`."""
    sizes = {}
    for path in (path for pid in pids for path in glob.glob(f"/proc/{pid}/fd/*")):
        with contextlib.suppress(OSError):
            file = os.stat(path)
            if not file.st_nlink:
                sizes[file.st_dev, file.st_ino] = file.st_blocks * 512
    return sum(sizes.values())


def _machine_memory() -> int:
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        limit = processes.read(path).strip()
        if limit.isdigit():
            sizes.append(int(limit))
    return min(sizes)
