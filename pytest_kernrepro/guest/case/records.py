"""Lets each process of a user's command write records for the host. Unlike notes, they append and name their process.

A record is on disk when the call returns, so it survives a crash. A full disk loses records, and never ends the job.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import mmap
import os
import time
from typing import Any, Iterator, Mapping

from .. import wire

_processes = _shared = ""
_own = (0, "")  # a process id, and its folder
_steps = itertools.count()
#: One number that all of the command's processes share. Adding to `pulse[0]` shows the host that the command is alive.
pulse = memoryview(bytearray(8)).cast("Q")


def open_in(processes: str, pulse_file: str) -> str:
    """Keep records in a new folder below `processes`, and return it."""
    global _processes, _shared, pulse
    _processes, _shared = processes, os.path.dirname(pulse_file)
    with open(pulse_file, "r+b") as file, contextlib.suppress(OSError):  # Not every file system can map a file.
        pulse = memoryview(mmap.mmap(file.fileno(), 8)).cast("Q")
    return _process_folder()


def _process_folder() -> str:
    """Return this process's folder. A forked child gets its own when it first writes. Names sort by time."""
    global _own
    if _own[0] != os.getpid():
        path = os.path.join(_processes, f"{time.time_ns()}-{os.getpid()}")
        for part in (wire.UNFINISHED, wire.FILES):
            os.makedirs(os.path.join(path, part))
        _own = os.getpid(), path
    return _own[1]


def folder() -> str:
    """Return the folder whose files go back to the host with this process's records. It may raise `OSError`."""
    return os.path.join(_process_folder(), wire.FILES)


def shared_folder() -> str:
    """Return a folder that all of the command's processes share. Its files do not go to the host."""
    return _shared


def path() -> str:
    """Return the file of this process's records. It may raise `OSError`."""
    return os.path.join(_process_folder(), wire.RECORDS)


def add(record: Mapping[str, Any], into: str = "") -> None:
    """Append a record, here or to another process's `path`. Its key `kind` tells the host who wrote it and why."""
    with contextlib.suppress(OSError), open(into or path(), "ab", buffering=0) as file:
        file.write(f"\n{json.dumps(record)}".encode())  # A record that was cut short must not spoil the next.


@contextlib.contextmanager
def ahead(title: str, record: Mapping[str, Any]) -> Iterator[None]:
    """Keep a record on disk for as long as a step lasts, so that it stays if the process dies or hangs in the step."""
    path, pid = "", os.getpid()
    with contextlib.suppress(OSError):
        path = os.path.join(_process_folder(), wire.UNFINISHED, str(next(_steps)))
        with open(path, "w") as file:
            file.write(f"{json.dumps(title)}\n{json.dumps(record)}")
    try:
        yield
    except BaseException as error:
        if not isinstance(error, Exception):  # Ctrl-C or a time limit has cut the step short.
            add({"kind": wire.UNFINISHED, "record": record})
        raise
    finally:
        if os.getpid() == pid:
            with contextlib.suppress(OSError):
                os.unlink(path)
