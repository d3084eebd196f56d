"""Carries a command's output, signals and records: directly, or through the guest behind a launcher."""

from __future__ import annotations

import base64
import contextlib
import os
import select
import signal
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from pytest_kernrepro.engine.client import Guest
from pytest_kernrepro.engine.command.relay import Relay, write_all
from pytest_kernrepro.guest import wire
from pytest_kernrepro.guest.command.running import Running
from pytest_kernrepro.model import KernreproError

_WAIT = 0.2
#: The seconds between two signs of life to the guest, which holds the devices and leaves if it hears nothing.
_KEEP_ALIVE = 10.0


class Transport(Protocol):
    is_mid_line: bool  # the command's output has left a line open on our standard error

    def poll(self, signals: Sequence[int]) -> tuple[bytes, wire.Activity, int | None]:
        """Send the signals, wait a moment, and show the new output. Return it, the activity, and any return code."""


class Local(contextlib.ExitStack):
    """Runs the command as our own descendant, so that it has our stdin, terminal and process group."""

    def __init__(self, guest: Guest | None, command: wire.Command, into: Path, outputs: tuple[int, int]) -> None:
        super().__init__()
        self._guest, self._last_heard, self.is_mid_line = guest, time.monotonic(), False
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="kernrepro-", ignore_cleanup_errors=True))
        out = self.enter_context(Relay(outputs[0]))
        # Where both streams go to one place, one relay keeps their order.
        err = out if os.path.sameopenfile(*outputs) else self.enter_context(Relay(outputs[1]))
        self._relays = list({out: None, err: None})
        self._running = Running(command, folder, str(into), stdout=out.inlet, stderr=err.inlet)
        self.callback(self._running.close)

    def poll(self, signals: Sequence[int]) -> tuple[bytes, wire.Activity, int | None]:
        for number in signals:
            self._running.send_signal(number)
        printed, deadline, code = bytearray(), time.monotonic() + _WAIT, None
        while code is None and (left := deadline - time.monotonic()) > 0:
            select.select(
                [self._running.fileno(), *(relay.fileno() for relay in self._relays if relay.is_open)], [], [], left
            )
            code = self._running.return_code()
            for relay in self._relays:
                printed += relay.pass_on(everything=code is not None)
        self.is_mid_line = self._relays[-1].is_mid_line
        self._keep_guest()
        return bytes(printed), self._running.activity(), code

    def _keep_guest(self) -> None:
        if self._guest and self._guest.connected and time.monotonic() - self._last_heard > _KEEP_ALIVE:
            self._last_heard = time.monotonic()
            with contextlib.suppress(KernreproError):  # The command does not depend on it.
                self._guest.commands.hold([], 1, "")


class Remote:
    """Has the guest run the command, with no stdin and no terminal, and fetches its records when it has ended."""

    def __init__(self, guest: Guest, command: wire.Command, into: Path, outputs: tuple[int, int]) -> None:
        self._commands, self._into, self._outputs = guest.commands, into, outputs
        self._owed: list[int] = []
        self.is_mid_line = False
        self._commands.start(command, os.getcwd())

    def poll(self, signals: Sequence[int]) -> tuple[bytes, wire.Activity, int | None]:
        encoded, activity, code = self._commands.poll([*signals, *self._owed])
        printed = list(map(base64.b64decode, encoded))
        taken = [write_all(output, data) for output, data in zip(self._outputs, printed, strict=True)]
        self._owed = [] if all(taken) else [signal.SIGTERM]  # Nobody reads it any more, as after `| head`.
        if shown := b"".join(printed) if os.path.sameopenfile(*self._outputs) else printed[1]:
            self.is_mid_line = not shown.endswith(b"\n")
        if code is not None:
            self._fetch()
        return b"".join(printed), activity, code

    def _fetch(self) -> None:
        for name in self._commands.written():
            path = (self._into / name).resolve()
            if path.is_relative_to(self._into.resolve()):
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    while data := self._commands.read(name, file.tell()):
                        file.write(base64.b64decode(data))
