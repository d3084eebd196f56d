"""Refuses a signature's regex that is invalid, or that does not finish on a short sample."""

from __future__ import annotations

import re
import warnings
from contextlib import suppress
from functools import lru_cache

from pytest_kernrepro.rules import signature

MAX_PATTERN = 4096

# Without groups or classes a pattern is valid. This saves compiling most of them.
_SIMPLE = re.compile(r"(?:(?:[^\\()\[{*+?|^$]|\\[^a-zA-Z0-9]|\\[dswDSW])[*+?]?)+")
#: On a sample of this length, a sound regex takes microseconds and an exponential one takes far longer than this.
_SAMPLE_LENGTH, _SAMPLE_SECONDS = 48, 1.0


@lru_cache(maxsize=1024)
def regex_problem(pattern: str) -> str | None:
    """Return what is wrong with the pattern, as the end of a sentence."""
    if not pattern.strip():
        return "would be found in any output: give the text that identifies the bug"
    if len(pattern) > MAX_PATTERN:
        return f"is longer than the limit of {MAX_PATTERN} characters"
    if "\b" in pattern:
        return "holds a backspace: put a regex in 'single quotes'"
    if _SIMPLE.fullmatch(pattern):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            re.compile(pattern, re.MULTILINE)
            _try_repeated_groups(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        return f"is not a valid regex ({error}): put a backslash before each ( ) [ ] * + ? that is meant as text"
    except signature.SlowRegex:
        return "has repeats that can share the same text in many ways, so it may never finish: keep one of them"
    return None


def _try_repeated_groups(pattern: str) -> None:
    """Search runs of one character with the pattern from its first group on, so that `lint` needs no log."""
    if (groups := re.search(r"(?<!\\)\(.*\)[*+].*", pattern)) and signature.can_stop_a_search():
        with suppress(re.error):  # that bracket opened no group
            for character in sorted({*pattern, *"a0 "}):
                signature.found(groups[0], character * _SAMPLE_LENGTH + "\0", _SAMPLE_SECONDS)
