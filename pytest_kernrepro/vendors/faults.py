"""Says whether a failure's text shows a sick machine, a compiler's fault, or something that could be either.

The texts are data, in `catalogue/*.toml`.
"""

from __future__ import annotations

import re
import sys
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Literal

from pytest_kernrepro.excerpt import bounded
from pytest_kernrepro.excerpt.lines import Line, last_exception, read

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Kind = Literal["machine", "compiler", "unclear"]
#: cause: names what went wrong. symptom: ends many unrelated failures. noisy: healthy runs print it too.
#: fallback: a warning after which the run went on, but on the CPU.
Weight = Literal["cause", "symptom", "noisy", "fallback"]

_FILLER = re.compile(r"[\W_]+")
#: So many hits of one text are enough to weigh it, however often a log repeats it.
_HITS = 20


@dataclass(frozen=True)
class Rule:
    """One `[[fault]]` table of the catalogue."""

    name: str
    kind: Kind
    meaning: str
    remedy: str
    texts: tuple[str, ...] = ()
    weight: Weight = "cause"
    codes: tuple[str, ...] = ()  # numbers move between releases, so one counts only where no name stands beside it


@dataclass(frozen=True)
class Fault:
    name: str
    kind: Kind
    meaning: str
    remedy: str
    line: str
    symptom: bool = False  # the text ends many unrelated failures, so it identifies none


@dataclass(frozen=True)
class _Hit:
    rule: Rule
    index: int
    line: Line
    column: int


@cache
def catalogue() -> tuple[Rule, ...]:
    files = sorted(Path(__file__).with_name("catalogue").glob("*.toml"))
    tables = [table for path in files for table in tomllib.loads(path.read_text(encoding="utf-8"))["fault"]]
    return tuple(
        Rule(**{key: tuple(value) if isinstance(value, list) else value for key, value in table.items()})
        for table in tables
    )


def classify(text: str, vendor: str | None = None, *, hints: bool = False) -> Fault | None:
    """The fault that best explains a failed run's output.

    With `hints`, a mere warning may be the answer where nothing else explains the text. That suits a pasted log.
    It does not suit a run, which may have died of a silent crash long after a harmless warning.
    """
    lines = read(text)
    hits = sorted(_hits(lines), key=lambda hit: hit.index)
    end = last_exception(lines)
    firm = [hit for hit in hits if _is_firm(hit, lines, end, vendor)]
    hit = _weigh(firm, end) or next((hit for hit in hits if hints and end is None), None)
    if hit is None:
        return None
    rule = hit.rule
    line = bounded(hit.line.text, hit.column)
    return Fault(rule.name, rule.kind, rule.meaning, rule.remedy, line, rule.weight == "symptom")


def _is_firm(hit: _Hit, lines: list[Line], end: int | None, vendor: str | None) -> bool:
    if hit.line.kind == "warning":
        return hit.rule.weight == "fallback" and vendor != "cpu"
    if hit.rule.weight != "noisy":
        return True
    if end is None:
        return hit.index >= len(lines) - 3
    return hit.index >= end or (hit.line.kind == "exception" and not lines[end].text.startswith("AssertionError"))


def _weigh(hits: list[_Hit], end: int | None) -> _Hit | None:
    machine = [hit for hit in hits if hit.rule.kind == "machine" and hit.rule.weight != "symptom"]
    taken = {hit.index for hit in machine}  # "LLVM ERROR: out of memory" is the machine's
    others = [hit for hit in hits if hit.index not in taken]
    causes = [hit for hit in others if hit.rule.weight == "cause"]
    symptoms = [hit for hit in others if hit.rule.weight == "symptom"]
    # Where one line fits both, the text that is not sure wins: a device-side assertion is no compiler's.
    doubted = {hit.index for hit in causes if hit.rule.kind == "unclear"}
    crashes = [hit for hit in causes if hit.rule.kind == "compiler" and hit.index not in doubted]
    if end is not None and any(hit.index >= end for hit in machine):
        return next((hit for hit in machine if hit.rule.weight == "cause"), machine[0])
    if crashes and not any(hit.index > crashes[-1].index for hit in machine if hit.rule.weight == "cause"):
        return next(hit for hit in causes if hit is crashes[0] or hit.index in doubted and hit.rule.kind == "unclear")
    # A kernel that went astray makes the driver complain afterwards, so the first of them is the cause.
    firsts = [hit for hit in machine if hit.rule.weight == "cause"] + [h for h in causes if h.rule.kind == "unclear"]
    if firsts:
        return min(firsts, key=lambda hit: hit.index)
    blamed = [hit for hit in symptoms if hit.rule.kind == "compiler"]
    return next(iter(blamed + machine + symptoms), None)


def _hits(lines: list[Line]) -> Iterator[_Hit]:
    text = "\n".join(line.text for line in lines)
    letters = _letters(text)
    starts = [0, *accumulate(len(line.text) + 1 for line in lines)]

    def find(rule: Rule, phrases: tuple[str, ...]) -> Iterator[_Hit]:
        for phrase in phrases:
            if all(part in letters for part in _parts(phrase)):
                places = [match.start() for match in _pattern(phrase).finditer(text)]
                for at in places[:_HITS] + places[_HITS:][-_HITS:]:
                    index = bisect_right(starts, at) - 1
                    yield _Hit(rule, index, lines[index], at - starts[index])

    named = [hit for rule in catalogue() for hit in find(rule, rule.texts)]
    yield from named
    spelled_out = {hit.index for hit in named if hit.rule.codes}
    yield from (hit for rule in catalogue() for hit in find(rule, rule.codes) if hit.index not in spelled_out)


def _letters(text: str) -> str:
    return _FILLER.sub("", text).lower()


@cache
def _parts(phrase: str) -> tuple[str, ...]:
    return tuple(_letters(part) for part in phrase.split("..."))


@cache
def _pattern(phrase: str) -> re.Pattern[str]:
    """Case, spacing and punctuation do not count, because forums change them. `...` skips a part of the line."""
    words = []
    for part in _parts(phrase):
        word = r"[\W_]{0,12}".join(part)
        words.append(rf"(?<![a-z\d]){word}(?![a-z\d])" if len(part) < 12 else word + r"(?!\d)" * part[-1].isdigit())
    return re.compile(r".{0,400}?".join(words), re.IGNORECASE)
