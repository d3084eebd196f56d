"""Describes a text to look for in a large log, so that hundreds of them can be ruled out at once.

A log is reduced to its letters and digits, and cut into groups of four, its quartets, which are looked up in one set.
A text can only be there if, for one of the four offsets at which it may start, all of its own quartets are.
"""

from __future__ import annotations

import re
import string
from dataclasses import dataclass
from functools import cached_property

_LOWER_CASE = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_FILLER = bytes(code for code in range(128) if not chr(code).isalnum() and code != 10) + "‘’“”\xa0".encode()
_ATOM = r"\\(?:x..|u....|U.{8}|N\{.*?\}|\d+|.)|\[\^?\]?(?:\\.|[^\]\\])*\]|."
_TOKEN = re.compile(rf"(?:{_ATOM})(?P<count>[*+?]+|\{{[\d,]*\}}[?+]?)?", re.DOTALL)


def letters_of(data: bytes) -> bytes:
    """Return the letters in lower case, the digits and the line ends."""
    return data.translate(_LOWER_CASE, _FILLER)


def _aligned(letters: bytes, offset: int) -> memoryview:
    view = memoryview(letters)[offset:]
    return view[: len(view) // 4 * 4].cast("I")


def quartets_in(letters: bytes, among: frozenset[int]) -> frozenset[int]:
    return among.intersection(_aligned(letters, 0))


@dataclass(frozen=True, eq=False)
class Wanted:
    parts: tuple[bytes, ...]  # runs of letters that the text contains, in their order
    pattern: str | None = None  # a regex that must match too

    @classmethod
    def phrase(cls, phrase: str) -> Wanted:
        """Look for a phrase, in which `...` stands for other words of the same line."""
        return cls(tuple(letters_of(part.encode()) for part in phrase.split("...")))

    @classmethod
    def regex(cls, pattern: str) -> Wanted:
        return cls(tuple(filter(None, (letters_of(run.encode()) for run in _literal_runs(pattern)))), pattern)

    @cached_property
    def in_letters(self) -> re.Pattern[bytes]:
        return re.compile(b".{0,400}?".join(map(re.escape, self.parts)))

    @cached_property
    def _phases(self) -> list[list[frozenset[int]]]:
        return [[frozenset(_aligned(part, offset)) for offset in range(4)] for part in self.parts]

    @cached_property
    def alphabet(self) -> frozenset[int]:
        return frozenset(b"".join(self.parts))

    @property
    def quartets(self) -> set[int]:
        return {quartet for phases in self._phases for phase in phases for quartet in phase}

    def may_be_among(self, quartets: frozenset[int]) -> bool:
        return all(any(map(quartets.issuperset, phases)) for phases in self._phases)


def _literal_runs(pattern: str) -> list[str]:
    """Return the pieces of plain text that every match of the regex contains."""
    if re.match(r"\(\?\w*x", pattern):  # A verbose regex may hold comments.
        return []
    runs = [""]
    depth = 0
    for token in _TOKEN.finditer(pattern):
        atom = token[0].removesuffix(token["count"] or "")
        depth += (atom == "(") - (atom == ")")
        if atom == "|" and not depth:
            return []
        is_literal = atom not in ".^$()" if len(atom) == 1 else atom[0] == "\\" and not atom[1].isalnum()
        if is_literal and atom.isascii() and not depth and not token["count"]:
            runs[-1] += atom[-1]
        else:
            runs.append("")
    return runs
