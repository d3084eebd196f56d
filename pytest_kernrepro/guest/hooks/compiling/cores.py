"""Shares the machine's cores between all that compiles on it, across pytest workers, jobs and runs.

Whoever keeps a core busy holds a lock in the folder of leases. Each core has two, so that a case, which never waits
for a core, can still be counted when all are taken. Extra workers then leave until the count fits again.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
from typing import Iterator

from ...common import files, leases, processes

#: What one compile is assumed to need. Most take a few hundred megabytes.
_MEMORY_OF_A_COMPILE = 1024**3


def _ids() -> list[int]:
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def count() -> int:
    """Return how many cores this process may use, within a container's quota too."""
    limits = ("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    quota = re.match(r"(\d+)\s+(\d+)", "".join(files.text(f"/sys/fs/cgroup/{name}") for name in limits))
    return min(len(_ids()), max(1, int(quota[1]) // int(quota[2]))) if quota else len(_ids())


def most_workers(memory: int | None) -> int:
    """Return how many compiles fit beside this process into the memory that its case may use."""
    pages = files.text("/proc/self/statm").split()[1:2]
    left = (memory or processes.machine_memory() // 2) - sum(map(int, pages)) * os.sysconf("SC_PAGE_SIZE")
    return min(count(), left // _MEMORY_OF_A_COMPILE)


def _locks(kind: int) -> Iterator[int | None]:
    """Try each lock in turn, and yield its descriptor, or None if it is taken."""
    for layer in range(2):
        for core in _ids():
            yield leases.try_lock(leases.path_of("core", core, layer, "lock"), kind)


def occupy() -> int | None:
    """Count this process as busy, even if no core is free, until the returned descriptor is closed."""
    with contextlib.suppress(OSError):
        return next((lock for lock in _locks(fcntl.LOCK_EX) if lock is not None), None)
    return None


def free() -> int:
    """Return how many cores nobody has taken. That is negative if more processes are busy than there are cores."""
    busy = 0
    with contextlib.suppress(OSError):
        for lock in _locks(fcntl.LOCK_SH):
            if lock is None:
                busy += 1
            else:
                os.close(lock)
    return count() - busy


def take_free() -> int | None:
    """Occupy a core if one is free."""
    lock = occupy()
    if lock is not None and free() < 0:
        os.close(lock)
        return None
    return lock
