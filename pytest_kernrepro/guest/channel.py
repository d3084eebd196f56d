"""The guest's end of the conversation: one JSON object to a line, over stdin and stdout."""

from __future__ import annotations

import json
import os
import select
import time
from typing import Any, Sequence

PROTOCOL = 1
#: Starts each of our lines, to tell them from login banners and other noise.
MARK = f"@kernrepro/{PROTOCOL} "
#: While it works, the guest shows this often that it is alive.
HEARTBEAT = 5.0


class Refusal(Exception):
    """A request cannot be met. The message is for the user."""


class Channel:
    """Takes over stdin and stdout, so that nothing else can read or write them."""

    def __init__(self) -> None:
        self._in = os.fdopen(os.dup(0), "rb")
        self._out = os.fdopen(os.dup(1), "wb")
        self._last_sent = time.monotonic()
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    def send(self, **message: Any) -> None:
        try:
            self._out.write(f"\n{MARK}{json.dumps(message)}\n".encode("ascii"))
            self._out.flush()
        except OSError:
            raise SystemExit(1) from None
        self._last_sent = time.monotonic()

    def receive(self, patience: float) -> dict[str, Any]:
        """The next request. Exits when the host has gone, or has been silent for too long."""
        line = self._in.readline() if select.select([self._in], [], [], patience)[0] else b""
        if not line.endswith(b"\n"):
            raise SystemExit(0)
        request: dict[str, Any] = json.loads(line)
        return request

    def wait(self, descriptors: Sequence[int], timeout: float) -> list[int]:
        """Those that became readable. Every wait of the agent comes here, so that it never outlives the host."""
        if time.monotonic() - self._last_sent > HEARTBEAT:
            self.send(alive=True)
        ready = select.select([self._in.fileno(), *descriptors], [], [], max(0.0, min(timeout, HEARTBEAT)))[0]
        if self._in.fileno() in ready:  # the host says nothing while it waits for an answer: this is the end of file
            raise SystemExit(0)
        return ready
