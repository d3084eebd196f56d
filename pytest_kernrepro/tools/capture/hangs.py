"""Watches a running job, and says when it hangs, and whether a replay hangs as it did."""

from __future__ import annotations

import math
import signal
import time
from collections.abc import Callable

from pytest_kernrepro.engine.command import Moment
from pytest_kernrepro.engine.reach.past import place_in
from pytest_kernrepro.model import DEFAULT_TIMEOUT, Observation

#: A job that is stopped from outside may have hung if it had stood still for so many seconds.
_SUSPICIOUS = 3.0
#: The seconds after Ctrl-C within which a job that can respond shows that it does.
_TIME_TO_RESPOND = 2.0
#: The least seconds that a replay gets when the user has given no limit. An impatient Ctrl-C does not make a hang.
_LEAST_LIMIT = 60
#: So many seconds between two moments show that we were held up with the job, as by Ctrl-Z or a pager.
_PAUSE = 3.0


class Watch:
    """Is called with each moment of one run. It stops the job only after `timeout`, or when the user says so."""

    def __init__(self, timeout: float | None, tell: Callable[[str], None]) -> None:
        self._timeout, self._tell = timeout, tell
        self._pulse, self._moved_at = 0, time.monotonic()
        self._longest_step = 0.0
        self._stalled = 0.0  # when the first signal came, or else at the last moment
        self._interrupts = 0  # how many there had been when we offered to stop the job
        self._unsignalled_at = self._moved_at
        self._last_moment = self._resumed_at = self._moved_at
        self._has_warned = False

    def __call__(self, moment: Moment) -> bool:
        now = time.monotonic()
        if moment.printed or moment.activity["pulse"] != self._pulse or not self._pulse:
            self._pulse, self._moved_at = moment.activity["pulse"], now
        name, seconds = max(moment.activity["busy"], key=lambda step: step[1], default=("", 0.0))
        if now - self._last_moment > _PAUSE:
            self._resumed_at = self._moved_at = now
        self._last_moment, seconds = now, min(seconds, now - self._resumed_at)
        stalled = max(seconds, now - self._moved_at)
        self._longest_step = max(self._longest_step, seconds)
        if not moment.signals:
            self._stalled, self._unsignalled_at = stalled, now
        if seconds > DEFAULT_TIMEOUT and not (self._has_warned or self._timeout):
            self._has_warned = True
            self._tell(f"{name} has not finished in {seconds:.0f} s; if it hangs, press Ctrl-C to capture it")
        interrupts = moment.signals.count(signal.SIGINT) if now - self._unsignalled_at > _TIME_TO_RESPOND else 0
        if stalled < _SUSPICIOUS:
            self._interrupts = 0
        elif self._interrupts and interrupts > self._interrupts:
            self._stalled = stalled
            return True
        elif interrupts and not self._interrupts and (name or self._stalled >= _SUSPICIOUS):
            self._interrupts = interrupts
            self._tell(f"{name or 'the job'} does not respond; press Ctrl-C again to stop it as a hang")
        return self._timeout is not None and stalled > self._timeout

    @property
    def was_stalled(self) -> bool:
        """Whether the job stood still just before it was signalled, or before it ended."""
        return self._stalled >= _SUSPICIOUS

    @property
    def limit(self) -> float:
        """Return the seconds after which the replay of a step that seemed to hang is a hang."""
        return self._timeout or min(DEFAULT_TIMEOUT, max(_LEAST_LIMIT, math.ceil(2 * self._longest_step)))


def stage_before_hang(replay: Observation, script: str, *, on_device: bool) -> str:
    """Return what a replay was still doing if it ran out of time before it came to where the job hung, or else ""."""
    if not replay.timed_out:
        return ""
    callee = place_in(replay, [script]).callee
    if callee == "<module>":
        return "importing packages"
    return "compiling" if on_device and callee != "synchronize" else ""
