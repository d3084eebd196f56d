"""Forks a warm parent's children. The next one is forked while the last one runs, and waits for its turn."""

from __future__ import annotations

import contextlib
import os
import re
import select
import signal
import socket
import struct

from ..common import files

_INT = struct.Struct("i")
# Linux 5.14 and 6.1. An older kernel refuses them, which only costs the time that they save.
_MADV_POPULATE_WRITE, _MADV_COLLAPSE = 23, 25
_MAPPING = re.compile(r"^(\w+)-(\w+) rw-p .*?^Anonymous: +(\d+) kB", re.M | re.S)


class StartCase(BaseException):
    """Takes a child out of the parent's loop when its turn has come."""

    def __init__(self, output: int) -> None:
        self.output = output


def send_descriptor(through: socket.socket, descriptor: int) -> None:
    through.sendmsg([b"!"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, _INT.pack(descriptor))])


def receive(through: socket.socket) -> tuple[bytes, int | None]:
    """Return a message, and the descriptor that came with it."""
    message, attached, _, _ = through.recvmsg(4096, socket.CMSG_SPACE(_INT.size))
    return message, _INT.unpack(attached[0][2])[0] if attached else None


def fork(output: int) -> int:
    pid = os.fork()
    if not pid:
        raise StartCase(output)
    return pid


class PreforkedChild:
    """Forks a child that waits, and does nothing that a script could notice. The child leaves if the parent does."""

    def __init__(self, control: socket.socket) -> None:
        self._socket, theirs = socket.socketpair()
        self.pid = os.fork()
        if self.pid:
            theirs.close()
            return
        control.close()
        self._socket.close()
        _copy_memory([_MADV_COLLAPSE, _MADV_POPULATE_WRITE] if _a_core_is_idle() else [_MADV_COLLAPSE])
        with theirs:
            _, output = receive(theirs)
        if output is None:
            os._exit(0)
        raise StartCase(output)

    def begin(self, output: int) -> bool:
        """Start the case, or return False if the child was killed while it waited."""
        try:
            send_descriptor(self._socket, output)
        except OSError:
            self.dismiss()
            return False
        self._socket.close()
        return True

    def dismiss(self) -> None:
        self._socket.close()
        os.waitpid(self.pid, 0)


def wait(pid: int, control: socket.socket) -> int:
    """Return a child's wait status. Raise `ConnectionError` if the agent goes first."""
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    handler = signal.signal(signal.SIGCHLD, lambda *_: None)
    wakeup = signal.set_wakeup_fd(wake)
    try:
        while True:
            done, status = os.waitpid(pid, os.WNOHANG)
            if done:
                return status
            if control.fileno() in select.select([control.fileno(), woken], [], [])[0]:
                raise ConnectionError("the agent has gone")
            os.read(woken, 64)
    finally:
        signal.set_wakeup_fd(wakeup)
        signal.signal(signal.SIGCHLD, handler or signal.SIG_DFL)
        os.close(woken)
        os.close(wake)


def _a_core_is_idle() -> bool:
    running = re.search(r"(\d+)/", files.text("/proc/loadavg"))
    return running is not None and int(running[1]) <= len(os.sched_getaffinity(0))


def _copy_memory(ways: list[int]) -> None:
    """Take our own copy of the parent's heap now. The case, and above all its exit, would copy it page by page.

    Collapsing it into huge pages costs less than those faults. Copying small pages only moves the cost earlier.
    """
    with contextlib.suppress(ImportError):  # some minimal Pythons lack ctypes
        import ctypes

        advise = ctypes.CDLL(None).madvise
        for start, end, kilobytes in _MAPPING.findall(files.text("/proc/self/smaps")):
            size = int(end, 16) - int(start, 16)
            if 2 * 1024 * int(kilobytes) > size:  # not the ones that are mostly reserved, and never used
                for way in ways:
                    advise(ctypes.c_void_p(int(start, 16)), ctypes.c_size_t(size), way)
