"""Says how far a command's compiles have got, and how long the rest may take."""

from __future__ import annotations

import time
from collections.abc import Callable

from pytest_kernrepro.engine.command import Moment
from pytest_kernrepro.guest.common.inventory_records import PULSE_OF_A_VARIANT
from pytest_kernrepro.history.display import duration

_EVERY = 5.0


class Progress:
    def __init__(self, expected: int, timeout: float, say: Callable[[str], None]) -> None:
        self._expected, self._timeout, self._say = expected, timeout, say
        self._began = self._said = time.monotonic()

    def watch(self, moment: Moment) -> bool:
        """Print a line if one is due. Return whether a compile hangs in the command's own process, as on a device."""
        now = time.monotonic()
        asked, done = divmod(moment.activity["pulse"], PULSE_OF_A_VARIANT)
        if not asked:
            self._began = self._said = now
        elif now - self._said >= _EVERY and done < asked:
            self._said = now
            self._say(in_words(done, asked, self._expected, now - self._began))
        return any(seconds > self._timeout for _, seconds in moment.activity["busy"])


def in_words(done: int, asked: int, expected: int, seconds: float) -> str:
    """Only an earlier inventory can tell how many variants a command has yet to ask for."""
    total = max(asked, expected)
    words = f"about {total} variants" if expected > asked else f"{total} variants asked for so far"
    estimate = f"; the rest of those may take {_length((total - done) * seconds / done)}" if done else ""
    return f"{done} of {words}, in {_length(seconds)}{estimate}"


def _length(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 120 else duration(seconds)
