"""Answers the host's requests about a user's command: it holds the devices, and behind a launcher runs the command."""

from __future__ import annotations

import base64
import contextlib
import os
import shutil
import subprocess
import sys
from typing import Sequence

from .. import wire
from ..command.running import Running
from ..common import leases
from ..common.channel import Channel, RequestError

_WAIT = 0.2
_CHUNK = 4 * 1024 * 1024


class Commands:
    def __init__(self, channel: Channel, root: str) -> None:
        self._channel = channel
        self._folder = os.path.join(root, "command")
        self._processes = os.path.join(self._folder, "processes")
        self._running: Running
        self._outputs: list[int] = []
        self._held = contextlib.ExitStack()

    def hold(self, keys: Sequence[str], slots: int, run: str) -> None:
        """Wait for all of these devices. Every command takes them in one order, so no two wait for each other."""
        for key in sorted(keys):
            lease = leases.Lease(self._channel)
            self._held.callback(lease.release)
            aside = lease.acquire([key], slots, run).get("aside")
            if aside:
                raise RequestError(f"a device of the stack {aside[key]}")

    def place(self, changes: wire.Env) -> wire.CommandPlace:
        env = {name: value for name, value in {**os.environ, **changes}.items() if value is not None}
        return {"env": env, "python": sys.executable}

    def start(self, command: wire.Command, folder: str) -> None:
        """Start the command in the host's working folder if this machine has it, and else where the launcher did."""
        self._outputs, writers = map(list, zip(os.pipe(), os.pipe()))
        self._held.callback(shutil.rmtree, self._folder, ignore_errors=True)
        for reader in self._outputs:
            os.set_blocking(reader, False)
            self._held.callback(os.close, reader)
        self._running = Running(
            command,
            self._folder,
            self._processes,
            cwd=folder if os.path.isdir(folder) else None,
            stdin=subprocess.DEVNULL,
            stdout=writers[0],
            stderr=writers[1],
            start_new_session=True,
        )
        self._held.callback(self._running.close)
        for writer in writers:
            os.close(writer)

    def poll(self, signals: Sequence[int]) -> tuple[list[str], wire.Activity, int | None]:
        """Send the signals. Return what is new on stdout and stderr, the activity, and the return code once it ends."""
        for number in signals:
            self._running.send_signal(number)
        self._channel.wait([self._running.fileno(), *self._outputs], _WAIT)
        code = self._running.return_code()
        return [_encoded(_available(reader)) for reader in self._outputs], self._running.activity(), code

    def written(self) -> list[str]:
        """Return the files of the command's processes, without the IR that compile mode keeps."""
        paths = (os.path.join(parent, name) for parent, _, names in os.walk(self._processes) for name in names)
        relative = (os.path.relpath(path, self._processes) for path in paths)
        return [path for path in relative if path.split(os.sep)[1] != "ir"]

    def read(self, path: str, offset: int) -> str:
        with open(os.path.join(self._processes, path), "rb") as file:
            return _encoded(os.pread(file.fileno(), _CHUNK, offset))

    def finish(self) -> None:
        self._held.close()


def _available(reader: int) -> bytes:
    try:
        return os.read(reader, _CHUNK)
    except BlockingIOError:
        return b""


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()
