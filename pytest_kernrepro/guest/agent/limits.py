"""Stops a case before it takes the machine's memory or disk, and the run with them."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil

from ..common import files

_GIB = 1024**3
_MOST_DISK = 20 * _GIB


class Limits:
    def __init__(self, folder: str, memory: int | None) -> None:
        self._folder = folder
        self._memory = memory or _machine_memory() // 2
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


def _machine_memory() -> int:
    paths = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
    limits = filter(str.isdigit, (files.text(path).strip() for path in paths))
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *map(int, limits)])
