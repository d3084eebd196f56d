"""Passes a command's output on byte for byte, so that we can read it on the way."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import termios
from typing import Any

_CHUNK = 1 << 16
#: The places of the output flags and the local flags in a terminal's attributes.
_OUTPUT, _LOCAL = 1, 3


class Relay(contextlib.AbstractContextManager["Relay"]):
    """Leads to one of our descriptors. The command writes to `inlet`, which is a terminal if that descriptor is."""

    def __init__(self, target: int) -> None:
        self._target, self._is_terminal = target, os.isatty(target)
        self._outlet, self.inlet = os.openpty() if self._is_terminal else os.pipe()
        os.set_blocking(self._outlet, False)
        self.is_open = True
        self.is_mid_line = False  # what was passed on last did not end a line
        if self._is_terminal:
            self._modes: list[Any] = termios.tcgetattr(target)
            self._modes[_OUTPUT] &= ~termios.OPOST  # The real terminal translates line ends.
            termios.tcsetattr(self.inlet, termios.TCSANOW, self._modes)
            self._mirror_terminal()

    def __exit__(self, *exception: object) -> None:
        self._close_outlet()
        os.close(self.inlet)

    def fileno(self) -> int:
        return self._outlet

    def pass_on(self, *, everything: bool) -> bytes:
        """Pass on some or all of what the command has written, and return it."""
        if self._is_terminal:
            self._mirror_terminal()
        passed = b""
        with contextlib.suppress(BlockingIOError):
            while self.is_open and (everything or not passed):
                data = os.read(self._outlet, _CHUNK)
                passed += data
                if not write_all(self._target, data):
                    self._close_outlet()  # The command's next write fails, as it would have without us.
        if passed:
            self.is_mid_line = not passed.endswith(b"\n")
        return passed

    def _mirror_terminal(self) -> None:
        """Give the command the real terminal's size, and the real terminal the input modes that curses has set."""
        with contextlib.suppress(OSError, termios.error):  # The terminal has hung up.
            fcntl.ioctl(self.inlet, termios.TIOCSWINSZ, fcntl.ioctl(self._target, termios.TIOCGWINSZ, bytes(8)))
            modes = termios.tcgetattr(self.inlet)
            if modes[_LOCAL] != self._modes[_LOCAL]:
                self._modes = modes.copy()
                modes[_OUTPUT] = termios.tcgetattr(self._target)[_OUTPUT]
                termios.tcsetattr(self._target, termios.TCSANOW, modes)

    def _close_outlet(self) -> None:
        if self.is_open:
            self.is_open = False
            os.close(self._outlet)


def write_all(descriptor: int, data: bytes) -> bool:
    """Write all of the data. Return False if the descriptor takes no more."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
        except OSError:
            return False
    return True
