"""Talks to the host over stdin and stdout, with one JSON object to a line."""

from __future__ import annotations

import json
import os
import select
import time
from typing import Sequence

from .. import wire

#: While it works, the guest shows this often that it is alive. The host answers with an empty line.
HEARTBEAT = 5.0
#: The guest leaves after so many seconds without that answer. Neither a cut cable nor a dead `srun` closes its stdin.
UNANSWERED = 60.0


class RequestError(Exception):
    """Says that a request cannot be met. The message is for the user."""


class Channel:
    """Takes over stdin and stdout, so that nothing else can read or write them."""

    def __init__(self) -> None:
        self._in = os.dup(0)
        self._out = os.fdopen(os.dup(1), "wb")
        self._unread = bytearray()
        self._last_sent = time.monotonic()
        self._unanswered_since: float | None = None
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    def send(self, message: wire.Message) -> None:
        try:
            self._out.write(f"\n{wire.MARK}{json.dumps(message)}\n".encode("ascii"))
            self._out.flush()
        except OSError:
            raise SystemExit(1) from None
        self._last_sent = time.monotonic()

    def receive(self, patience: float) -> wire.Request:
        """Return the next request. Exit when the host has gone, or has been silent for too long."""
        while not self._unread.endswith(b"\n"):
            if not self._read_request(patience):
                raise SystemExit(0)
        request: wire.Request = json.loads(self._unread)
        self._unread.clear()
        return request

    def is_silent_for(self, seconds: float) -> bool:
        """Wait for the start of a request, and return whether none came."""
        while not self._unread:
            if not self._read_request(seconds):
                return True
        return False

    def _read_request(self, seconds: float) -> bool:
        """Read more of a request, without the answers to heartbeats. Return False if nothing came in time."""
        if not select.select([self._in], [], [], seconds)[0]:
            return False
        self._unread += self._read() if self._unread else self._read().lstrip(b"\n")
        return True

    def wait(self, descriptors: Sequence[int], timeout: float) -> list[int]:
        """Return those that became readable. The agent waits only here, so that it never outlives the host."""
        if time.monotonic() - self._last_sent > HEARTBEAT:
            self.send({"alive": True})
            self._unanswered_since = self._unanswered_since or time.monotonic()
        ready = select.select([self._in, *descriptors], [], [], max(0.0, min(timeout, HEARTBEAT)))[0]
        if self._in in ready:  # the host sends no request while it waits for an answer
            ready.remove(self._in)
            self._read()
        elif self._unanswered_since and time.monotonic() - self._unanswered_since > UNANSWERED:
            raise SystemExit(0)
        return ready

    def _read(self) -> bytes:
        try:
            data = os.read(self._in, 1 << 16)
        except OSError:
            data = b""
        if not data:
            raise SystemExit(0)
        self._unanswered_since = None
        return data
