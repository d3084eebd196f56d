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
from itertools import groupby, permutations
from typing import Any

MAX_PATTERN = 4096

_parser: Any = importlib.import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")
_compiler: Any = importlib.import_module("re._compiler" if sys.version_info >= (3, 11) else "sre_compile")

# Without groups or classes a pattern is valid and cannot take exponential time. This saves compiling most of them.
_SIMPLE = re.compile(r"(?:(?:[^\\()\[{*+?|^$]|\\[^a-zA-Z0-9]|\\[dswDSW])[*+?]?)+")
_REPEATS = ("MAX_REPEAT", "MIN_REPEAT")
_ALPHABET = "a0 \n" + string.printable
_MANY = 12  # rounds
_IN_A_ROW = 4  # repeats such as `.*`, which take the line's length to that power
_LONGEST_SAMPLE = 200


@lru_cache(maxsize=1024)
def regex_problem(pattern: str) -> str | None:
    """What is wrong with the pattern, as the end of a sentence."""
    if not pattern.strip():
        return "would be found in any output: give the text that identifies the bug"
    if len(pattern) > MAX_PATTERN:
        return f"is longer than the limit of {MAX_PATTERN} characters"
    if "\b" in pattern:
        return "holds a backspace: put a regex in 'single quotes'"
    few_repeats = pattern.count("*") + pattern.count("+") < _IN_A_ROW
    if few_repeats and _SIMPLE.fullmatch(pattern):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            re.compile(pattern, re.MULTILINE)
            explodes = (not few_repeats or re.search(r"\)\s*[*+{]", pattern)) and _explodes(_parser.parse(pattern))
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        return f"is not a valid regex ({error}): put a backslash before each ( ) [ ] * + ? that is meant as text"
    if explodes:
        return "has repeats that can share the same text in many ways, so it may never finish: keep one of them"
    return None


def _explodes(sequence: Any) -> bool:
    for op, value in sequence:
        if any(_explodes(inner) for inner in _inside(op.name, value)):
            return True
        if op.name in _REPEATS and value[1] >= _MANY and _ambiguous(value[2]):
            return True
    return any(len(row) >= _IN_A_ROW and _share_a_character(row) for row in _rows_of_repeats(sequence))


def _flat(sequence: Any) -> Iterator[tuple[str, Any]]:
    for op, value in sequence:
        yield from _flat(value[-1]) if op.name == "SUBPATTERN" else [(op.name, value)]


def _rows_of_repeats(sequence: Any) -> Iterator[list[Any]]:
    """What is repeated, for each stretch of repeats with nothing between them."""
    for repeats, items in groupby(_flat(sequence), lambda item: item[0] in _REPEATS and item[1][1] >= _MANY):
        if repeats:
            yield [value[2] for _, value in items]


def _share_a_character(bodies: list[Any]) -> bool:
    compiled = [_compiler.compile(body) for body in bodies]
    return any(all(each.fullmatch(character) for each in compiled) for character in _ALPHABET)


def _inside(op: str, value: Any) -> list[Any]:
    if op == "BRANCH":
        return list(value[1])
    if op in ("SUBPATTERN", *_REPEATS, "ASSERT", "ASSERT_NOT"):
        return [value[-1]]
    return []


def _ambiguous(body: Any) -> bool:
    if any(sample and _takes(body, sample * 2) for sample in _samples(body)):
        return True
    return any(
        _takes(other, sample) and _takes(one, sample)
        for op, value in _flat(body)
        if op == "BRANCH"
        for one, other in permutations(value[1][:8], 2)
        for sample in _samples(one)
    )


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
        elif op.name in _REPEATS:
            text += _sample(value[2], rounds, branch) * min(max(value[0], rounds), _LONGEST_SAMPLE)
    return text[:_LONGEST_SAMPLE]


def _takes(sequence: Any, text: str) -> bool:
    return _compiler.compile(sequence).fullmatch(text) is not None
