"""Formats times, counts, verdicts and other people's text for display."""

from __future__ import annotations

import functools
from datetime import datetime, timezone

from pytest_kernrepro.files.text import flattened
from pytest_kernrepro.history.records import DAY
from pytest_kernrepro.model import Condition
from pytest_kernrepro.rules.signature import plain


def one_line(text: object, limit: int | None = None) -> str:
    """Return the text on one line, with nothing that a terminal would obey."""
    line = flattened(plain(str(text))).strip()
    return line if limit is None or len(line) <= limit else line[: limit - 3] + "..."


@functools.lru_cache(maxsize=4096)
def iso(time: float) -> str:
    return datetime.fromtimestamp(time, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def minute(time: float) -> str:
    return iso(time)[:16].replace("T", " ") if time else "undated"


def duration(elapsed: float) -> str:
    """Format a length of time in its largest unit."""
    if elapsed >= 2 * DAY:
        return f"{elapsed // DAY:.0f} days"
    return f"{elapsed // 3600:.0f} h" if elapsed >= 3600 else f"{max(elapsed, 0) // 60:.0f} min"


def shown_verdict(verdict: str, mode: str | None) -> str:
    """Return the word to show for a verdict. Where no kernel ran, "pass" would claim too much."""
    return "compiles" if (verdict, mode) == ("pass", "compile") else verdict


def with_configs(verdict: str, configs: str) -> str:
    """Add that only each autotuner's first configuration was compiled, where that is so."""
    return f"{verdict}, first config" if configs == "first" else verdict


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def in_words(condition: Condition) -> str:
    return ", ".join(f"{key} {' or '.join(values)}" for key, values in condition.items())
