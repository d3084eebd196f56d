"""Starts a command under its keeper, and tells how it is getting on."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import select
import socket
import subprocess
import sys
import time
from typing import Any

from .. import wire
from ..common import files
from ..common.channel import RequestError
from . import environment

_KEEPER = "import sys; sys.path.insert(0, {!r}); from _kernrepro_guest.command import keeper; keeper.main()"


class Running:
    """Holds one command. `folder` is an empty one for its own use, and `options` go to `subprocess.Popen`."""

    def __init__(self, command: wire.Command, folder: str, processes: str, **options: Any) -> None:
        self._program, self._folder, self._processes = command["argv"][0], folder, processes
        env = environment.prepare(command, folder, processes)
        self._control, theirs = socket.socketpair()
        with theirs:
            keeper = [sys.executable, "-I", "-S", "-c", _KEEPER.format(folder), str(theirs.fileno())]
            inherited = [theirs.fileno(), *filter(_is_inherited, map(int, files.names_in("/dev/fd")))]
            self._keeper = subprocess.Popen([*keeper, *command["argv"]], env=env, pass_fds=inherited, **options)

    def fileno(self) -> int:
        """Return a descriptor that becomes readable when the command has ended."""
        return self._control.fileno()

    def send_signal(self, number: int) -> None:
        """Signal the command. SIGKILL reaches all of its processes."""
        with contextlib.suppress(OSError):
            self._control.send(bytes([number]))

    def return_code(self) -> int | None:
        """Return None while it runs. Raise `RequestError` if it could not be started. Ask no more after either."""
        if not select.select([self._control], [], [], 0)[0]:
            return None
        line = b""
        with contextlib.suppress(ConnectionError):
            line = self._control.recv(4096)
        answer = json.loads(line) if line else self._keeper.wait()
        if isinstance(answer, str):
            raise RequestError(f"cannot run `{self._program}` ({answer}); check the words after `--`")
        return int(answer)

    def activity(self) -> wire.Activity:
        busy = []
        for path in glob.glob(os.path.join(glob.escape(self._processes), "*", wire.UNFINISHED, "*")):
            pid = path.split(os.sep)[-3].rpartition("-")[2]
            with contextlib.suppress(OSError, ValueError), open(path) as file:
                os.kill(int(pid), 0)  # A process that died in its step is not busy.
                busy.append((json.loads(file.readline()), time.time() - os.fstat(file.fileno()).st_mtime))
        pulse = 0
        with contextlib.suppress(OSError), open(os.path.join(self._folder, "pulse"), "rb") as counter:
            pulse = int.from_bytes(counter.read(), sys.byteorder)
        return {"pulse": pulse, "busy": busy}

    def close(self) -> None:
        """Kill whatever is left of the command."""
        self._control.close()
        self._keeper.wait()


def _is_inherited(descriptor: int) -> bool:
    try:
        return descriptor > 2 and os.get_inheritable(descriptor)
    except OSError:  # It was the listing's own.
        return False
