"""Decides when a running case has used up its time. Compiles that have ended do not count against it."""

from __future__ import annotations

import os
import time

from ..case import notes
from ..common import files
from .parents import IMPORT_TIME

#: The seconds between two lines of progress, and before the first.
_PROGRESS_EVERY = 10.0
#: A case may spend this many times its timeout on compiles that end, so that one which compiles for ever ends too.
_MOST_COMPILING = 24


class CaseClock:
    """Starts when the case has done its leading imports."""

    def __init__(self, folder: str, timeout: float) -> None:
        self._folder, self._timeout = folder, timeout
        self._began = self._now = self._reported_at = time.monotonic()
        self._started: float | None = None
        self._compiles: list[str] = []  # the name of each kernel that has been compiled
        self._compiling = 0.0
        self._reported = 0

    def update(self) -> None:
        self._now = time.monotonic()
        imported = self._now - self._began > IMPORT_TIME or os.path.exists(os.path.join(self._folder, "started"))
        if self._started is None and imported:
            self._started = self._now
        whole_lines = files.text(os.path.join(self._folder, notes.COMPILES)).split("\n")[:-1]
        for line in whole_lines[len(self._compiles) :]:
            seconds, _, name = line.partition(" ")
            self._compiling += float(seconds)
            self._compiles.append(name)

    def hangs(self) -> bool:
        return self._started is not None and self._now - self._started - self._compiling > self._timeout

    def endless_compiling_reason(self) -> str:
        """Return why a case that keeps compiling must be stopped, or "" while it may go on."""
        if self._compiling <= _MOST_COMPILING * self._timeout:
            return ""
        return (
            f"it was still compiling after {len(self._compiles)} kernels and {self._compiling:.0f} s, "
            "which is no hang: raise its `timeout`, or give a compile stack `configs: first`"
        )

    def progress(self) -> str:
        """Return a line for the user if one is due, or else ""."""
        count = len(self._compiles)
        if count == self._reported or self._now - self._reported_at < _PROGRESS_EVERY:
            return ""
        self._reported, self._reported_at = count, self._now
        return f"{count} compiled in {self._now - self._began:.0f} s, the last being {self._compiles[-1]}"
