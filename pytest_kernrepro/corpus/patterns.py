"""Refuses a signature's regex that is invalid, or that would plainly never finish.

A repeated group takes exponential time when some text can be divided among its rounds in two ways. This
looks for such a text among a few samples, so it has no false alarms and does not find every case.
"""

from __future__ import annotations

import importlib
import re
import string
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from itertools import permutations
from typing import Any

MAX_PATTERN = 4096

_parser: Any = importlib.import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")
_compiler: Any = importlib.import_module("re._compiler" if sys.version_info >= (3, 11) else "sre_compile")

# Without groups or classes a pattern is valid and cannot take exponential time. This saves compiling most of them.
_SIMPLE = re.compile(r"(?:(?:[^\\()\[{*+?|^$]|\\[^a-zA-Z0-9]|\\[dswDSW])[*+?]?)+")
_ALPHABET = "a0 \n" + string.printable
_MANY = 12  # rounds
_LONGEST_SAMPLE = 200


@lru_cache(maxsize=1024)
def objection(pattern: str) -> str | None:
    """What is wrong with the pattern, as the end of a sentence."""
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
            explodes = re.search(r"\)\s*[*+{]", pattern) and _explodes(_parser.parse(pattern))
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        return f"is not a valid regex ({error}): put a backslash before each ( ) [ ] * + ? that is meant as text"
    if explodes:
        return "repeats a group that can match the same text in two ways, so it may never finish: repeat only once"
    return None


def _explodes(sequence: Any) -> bool:
    for op, value in sequence:
        if any(_explodes(inner) for inner in _inside(op.name, value)):
            return True
        if op.name in ("MAX_REPEAT", "MIN_REPEAT") and value[1] >= _MANY and _ambiguous(value[2]):
            return True
    return False


def _inside(op: str, value: Any) -> list[Any]:
    if op == "BRANCH":
        return list(value[1])
    if op in ("SUBPATTERN", "MAX_REPEAT", "MIN_REPEAT", "ASSERT", "ASSERT_NOT"):
        return [value[-1]]
    return []


def _ambiguous(body: Any) -> bool:
    if any(sample and _takes(body, sample * 2) for sample in _samples(body)):
        return True
    return any(
        _takes(other, sample) and _takes(one, sample)
        for branches in _branches(body)
        for one, other in permutations(branches[:8], 2)
        for sample in _samples(one)
    )


def _branches(sequence: Any) -> Iterator[list[Any]]:
    for op, value in sequence:
        if op.name == "BRANCH":
            yield value[1]
        elif op.name == "SUBPATTERN":
            yield from _branches(value[-1])


def _samples(sequence: Any) -> set[str]:
    """A few short texts that the sequence probably matches."""
    return {_sample(sequence, rounds, branch) for rounds in (0, 1) for branch in (0, 1, -1)}


def _sample(sequence: Any, rounds: int, branch: int) -> str:
    text = ""
    for op, value in sequence:
        if op.name == "LITERAL":
            text += chr(value)
        elif op.name in ("IN", "ANY", "NOT_LITERAL"):
            one = _compiler.compile(_parser.SubPattern(sequence.state, [(op, value)]))
            text += next(filter(one.match, _ALPHABET), "")
        elif op.name == "BRANCH":
            text += _sample(value[1][branch], rounds, branch)
        elif op.name == "SUBPATTERN":
            text += _sample(value[-1], rounds, branch)
        elif op.name in ("MAX_REPEAT", "MIN_REPEAT"):
            text += _sample(value[2], rounds, branch) * min(max(value[0], rounds), _LONGEST_SAMPLE)
    return text[:_LONGEST_SAMPLE]


def _takes(sequence: Any, text: str) -> bool:
    return _compiler.compile(sequence).fullmatch(text) is not None
