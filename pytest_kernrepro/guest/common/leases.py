"""Shares a host's devices between workers, runs and users. A lease is an flock, so it dies with its holder."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import time

from .. import wire
from . import files
from .channel import Channel

_RETRY = 0.02
#: The seconds after which a wait for a device is reported. Each further report comes after twice as long.
_SILENT_WAIT = 10.0
_ASIDE_KEPT = 7 * 24 * 3600


def path_of(*parts: object) -> str:
    """Return the path of a file in the folder that all runs on this machine share."""
    # Not under TMPDIR, which schedulers make different for each job.
    folder = os.environ.get("KERNREPRO_LEASES") or "/tmp/kernrepro-leases"
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
        with contextlib.suppress(PermissionError):
            os.chmod(folder, 0o1777)
    return os.path.join(folder, re.sub(r"[^\w.-]", "_", ".".join(map(str, parts))))


def try_lock(path: str, kind: int) -> int | None:
    """Return a descriptor that holds the lock, or None if somebody else holds it."""
    try:  # in a sticky folder, O_CREAT is refused on another user's file
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    except FileNotFoundError:
        mask = os.umask(0)
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_CREAT, 0o666)
        finally:
            os.umask(mask)
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def set_aside(key: str, run: str, why: str) -> None:
    """Keep every worker of this run off a device. The next run tries it again."""
    path = path_of(key, run, "aside")
    for entry in os.scandir(os.path.dirname(path)):
        with contextlib.suppress(OSError):
            if entry.name.endswith(".aside") and time.time() - entry.stat().st_mtime > _ASIDE_KEPT:
                os.unlink(entry.path)
    with contextlib.suppress(FileExistsError), open(path, "x", encoding="utf-8", errors="replace") as file:
        file.write(why)


def why_aside(key: str, run: str) -> str:
    return files.text(path_of(key, run, "aside"))


class Lease:
    """Holds at most one device for this guest."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.held: list[int] = []
        self.key = ""  # of the device that is held, or was last
        self.since = 0.0

    def acquire(self, keys: list[str], slots: int, run: str) -> wire.LeaseReply:
        """Wait for one of the devices that this run has not set aside, and hold it."""
        self.release()
        waiting: dict[str, int | None] = {}
        began, report_after = time.monotonic(), _SILENT_WAIT
        try:
            while True:
                aside = {key: why_aside(key, run) for key in keys}
                if all(aside.values()):
                    return {"aside": aside}
                for slot in range(slots):  # spread over the devices before sharing one
                    for key in keys:
                        if not aside[key] and self._take(key, slot, slots):
                            if not os.path.exists(path_of(key, run, "aside")):
                                self.key, self.since = key, time.monotonic()
                                return {"key": key}
                            self.release()  # its last holder has just set it aside
                for key in keys:
                    waiting[key] = waiting.get(key) or try_lock(path_of(key, "wanted"), fcntl.LOCK_SH)
                if time.monotonic() - began > report_after:
                    self._channel.send({"progress": f"has waited {report_after:g} s for a card that other cases hold"})
                    report_after *= 2
                self._channel.wait([], _RETRY)
        finally:
            for descriptor in filter(None, waiting.values()):
                os.close(descriptor)

    def is_wanted(self) -> bool:
        """Return whether another guest is waiting for the device that this one holds."""
        descriptor = try_lock(path_of(self.key, "wanted"), fcntl.LOCK_EX)
        if descriptor is not None:
            os.close(descriptor)
        return descriptor is None

    def _take(self, key: str, slot: int, slots: int) -> bool:
        """Try to lock a slot. A run with one slot has the device to itself, even against runs that would share it."""
        wanted = [(path_of(key, "lock"), fcntl.LOCK_EX if slots == 1 else fcntl.LOCK_SH)]
        if slots > 1:
            wanted.append((path_of(key, slot, "lock"), fcntl.LOCK_EX))
        for path, kind in wanted:
            descriptor = try_lock(path, kind)
            if descriptor is None:
                self.release()
                return False
            self.held.append(descriptor)
        return True

    def release(self) -> None:
        while self.held:
            os.close(self.held.pop())
