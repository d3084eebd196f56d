"""Keeps a device's driver loaded between cases, through a process that has no context on the device.

A driver sets a card up for its first client and takes it down after its last, which each case would otherwise pay for.
Every case still opens a context of its own.
"""

from __future__ import annotations

import contextlib
import subprocess
import sys

from .. import wire
from ..common import processes

#: The seconds after the last clean case at which the process leaves.
_PATIENCE = 5
_HOLD = f"""\
import ctypes, os, select, sys
getattr(ctypes.CDLL(sys.argv[1]), sys.argv[2])(0)
while select.select([0], [], [], {_PATIENCE})[0] and os.read(0, 4096):
    pass
"""


class DriverHolder:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def pids(self) -> list[int]:
        return [self._process.pid] if self._process and self._process.poll() is None else []

    def hold(self, env: dict[str, str]) -> None:
        """Keep the driver loaded for a while longer, if the stack's vendor says how."""
        if not env.get(wire.DRIVER_START):
            return
        if self._process and self._process.stdin and self.pids():
            with contextlib.suppress(BrokenPipeError):  # It has just left.
                self._process.stdin.write(b".")
            return
        self.let_go()
        command = [sys.executable, "-S", "-c", _HOLD, *env[wire.DRIVER_START].split()]
        quiet = subprocess.DEVNULL
        self._process = subprocess.Popen(
            command, 0, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env=env, cwd="/"
        )

    def let_go(self) -> None:
        """End the process. Some faults of a card clear only when its driver has no client left."""
        process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()
            process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(processes.KILL_WAIT)
