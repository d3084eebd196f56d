"""Finds and ends processes. All killing on the guest's machine happens here."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
from typing import Collection

from .. import wire
from . import files

#: How long a killed process may take to go. One that is stuck in a driver never does.
KILL_WAIT = 15.0

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Become the parent of any descendant that loses its own, so that a daemon cannot slip away."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def end_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(ImportError):  # some minimal Pythons lack ctypes
            import ctypes

            ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def descendants(pid: int, spare: Collection[int] = ()) -> list[int]:
    """Return every process below `pid`, leaving out those in `spare` with all that is below them."""
    table = None if os.path.exists(f"/proc/self/task/{os.getpid()}/children") else _children_by_parent()
    found = [pid]
    for parent in found:
        children = _children(parent) if table is None else table.get(parent, [])
        found.extend(child for child in children if child not in spare)
    return found[1:]


def _children(pid: int) -> list[int]:
    return [
        int(child)
        for task in files.names_in(f"/proc/{pid}/task")
        for child in files.text(f"/proc/{pid}/task/{task}/children").split()
    ]


def _children_by_parent() -> dict[int, list[int]]:
    table: dict[int, list[int]] = {}
    for name in filter(str.isdigit, files.names_in("/proc")):
        fields = files.text(f"/proc/{name}/stat").rpartition(")")[2].split()
        if fields:
            table.setdefault(int(fields[1]), []).append(int(name))
    return table


def machine_memory() -> int:
    """Return the bytes of memory that the machine has, or that its container may use."""
    paths = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
    limits = filter(str.isdigit, (files.text(path).strip() for path in paths))
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *map(int, limits)])


def ending(status: int) -> wire.Ending:
    """Return what a wait status says."""
    if os.WIFEXITED(status):
        return {"exit": os.WEXITSTATUS(status)}
    try:
        return {"signal": signal.Signals(os.WTERMSIG(status)).name}
    except ValueError:
        return {"signal": f"SIG{os.WTERMSIG(status)}"}


def send(pid: int, number: int) -> None:
    """Signal a process, or with a negative `pid` a group, that may have gone already."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def kill_descendants(spare: Collection[int] = ()) -> list[int]:
    """Kill and reap everything below this process. Return those that would not die."""
    deadline = time.monotonic() + KILL_WAIT
    while True:
        left = descendants(os.getpid(), spare)
        if not left or time.monotonic() > deadline:
            return left
        for pid in left:
            send(pid, signal.SIGKILL)
        time.sleep(0.002)
        for pid in left:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
