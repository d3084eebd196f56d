"""Says whether a failure's text shows a sick machine, a compiler's fault, or something that could be either.

The texts are data, in `catalogue/*.toml`.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Literal

from pytest_kernrepro.files.parsers import tomllib
from pytest_kernrepro.logs.excerpt import bounded
from pytest_kernrepro.logs.wanted import Wanted
from pytest_kernrepro.rules.log_lines import Line, crash_frames, last_exception, last_traceback, read
from pytest_kernrepro.rules.signature import plain

#: A limit is something that the way of running the script cannot do.
Kind = Literal["machine", "compiler", "unclear", "limit"]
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
    patterns: tuple[str, ...] = ()  # regexes, for the few texts whose punctuation matters
    tracebacks: tuple[str, ...] = ()  # regexes for `last_traceback`: where an error is raised says whose it is
    backtraces: tuple[str, ...] = ()  # regexes for the innermost frames of a debugger's backtrace
    weight: Weight = "cause"
    codes: tuple[str, ...] = ()  # numbers move between releases, so one counts only where no name stands beside it
    modes: tuple[str, ...] = ()  # the only modes in which it holds, if it does not hold in all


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
    for table in tables:
        table.update({key: tuple(value) for key, value in table.items() if isinstance(value, list)})
    return tuple(Rule(**table) for table in tables)


def wanted_texts() -> Iterator[Wanted]:
    """Yield what to keep of a large log so that `classify` gives the answer that it would give for all of it."""
    yield from map(Wanted.regex, ("received signal SIG", "terminated with signal SIG", "\n#0 "))
    for rule in catalogue():
        yield from map(Wanted.phrase, rule.texts)
        yield from map(Wanted.regex, rule.patterns)
        for code in rule.codes:
            announcers = ("code", "code is", "result", "ret", "failed", "error") if code.isdigit() else ("",)
            yield from (Wanted.phrase(word + code) for word in announcers)


def classify(text: str, vendor: str | None = None, *, hints: bool = False, mode: str | None = None) -> Fault | None:
    """Return the fault that best explains a failed run's output.

    With `hints`, a mere warning may be the answer where nothing else explains the text. That suits a pasted log.
    It does not suit a run, which may have died of a silent crash long after a harmless warning.
    A rule for certain modes needs the `mode` of the run. With `hints`, where no mode is known, it applies anyway.
    """
    lines = read(text)
    end = last_exception(lines)
    hits = [*_hits(lines, catalogue()), *_raised_in(plain(text), lines, end), *_crashed_in(plain(text), lines)]
    hits.sort(key=lambda hit: hit.index)
    hits = [hit for hit in hits if hints or not hit.rule.modes or mode in hit.rule.modes]
    evidence = [hit for hit in hits if _is_evidence(hit, lines, end, vendor)]
    hit = _decisive_hit(evidence, end) or next((hit for hit in hits if hints and end is None), None)
    if hit is None:
        return None
    rule = hit.rule
    line = bounded(hit.line.text, hit.column)
    return Fault(rule.name, rule.kind, rule.meaning, rule.remedy, line, rule.weight == "symptom")


def _is_evidence(hit: _Hit, lines: list[Line], end: int | None, vendor: str | None) -> bool:
    if hit.line.kind == "warning":
        return hit.rule.weight == "fallback" and vendor != "cpu"
    if hit.rule.weight != "noisy":
        return True
    if end is None:
        return hit.index >= len(lines) - 3
    return hit.index >= end or (hit.line.kind == "exception" and not lines[end].text.startswith("AssertionError"))


def _decisive_hit(hits: list[_Hit], end: int | None) -> _Hit | None:
    def among(kind: Kind, *weights: Weight) -> list[_Hit]:
        return [hit for hit in hits if hit.rule.kind == kind and hit.rule.weight in weights]

    if limits := among("limit", "cause"):
        return limits[0]
    # Where one line fits several classes, "unclear" wins, then the machine. "OutOfMemoryError: out of resource" is a
    # kernel that needs too much, and "LLVM ERROR: out of memory" is no compiler's fault.
    unclear = among("unclear", "cause")
    machine = _on_other_lines(among("machine", "cause", "noisy", "fallback"), unclear)
    crashes = _on_other_lines(among("compiler", "cause"), unclear + machine)
    sure = [hit for hit in machine if hit.rule.weight == "cause"]
    if end is not None and any(hit.index >= end for hit in machine):
        return (sure or machine)[0]
    if crashes and not (sure and sure[-1].index > crashes[-1].index):  # the process outlived what came before
        return min(crashes + unclear, key=lambda hit: hit.index)
    if sure or unclear:  # a kernel that went astray makes the driver complain afterwards
        return min(sure + unclear, key=lambda hit: hit.index)
    return next(iter(among("compiler", "symptom") + machine + among("unclear", "symptom")), None)


def _on_other_lines(hits: list[_Hit], stronger: list[_Hit]) -> list[_Hit]:
    taken = {hit.index for hit in stronger}
    return [hit for hit in hits if hit.index not in taken]


def _hits(lines: list[Line], rules: tuple[Rule, ...]) -> list[_Hit]:
    text = "\n".join(line.text for line in lines)
    letters = _FILLER.sub("", text).lower()
    starts = [0, *accumulate(len(line.text) + 1 for line in lines)]

    def find(rule: Rule, phrases: tuple[str, ...], patterns: tuple[str, ...] = ()) -> Iterator[_Hit]:
        likely = (_pattern(phrase) for phrase in phrases if all(part.lower() in letters for part in _parts(phrase)))
        for pattern in (*likely, *patterns):
            places = [(bisect_right(starts, match.start()) - 1, match.start()) for match in re.finditer(pattern, text)]
            for is_warning in (False, True):  # No number of warnings may crowd out an error.
                some = [(index, at) for index, at in places if (lines[index].kind == "warning") == is_warning]
                for index, at in some[:_HITS] + some[_HITS:][-_HITS:]:
                    yield _Hit(rule, index, lines[index], at - starts[index])

    named = [hit for rule in rules for hit in find(rule, rule.texts, rule.patterns)]
    numbered = [hit for rule in rules for hit in find(rule, (), _code_patterns(rule.codes, letters))]
    return named + _on_other_lines(numbered, [hit for hit in named if hit.rule.codes])


def _raised_in(text: str, lines: list[Line], end: int | None) -> list[_Hit]:
    traceback = last_traceback(text, lines)
    traceback = re.sub(r"^(\w+Error: .*?)\. Did you mean.*? <", r"\1 <", traceback)
    ending = Line(traceback.rpartition(" < ")[0], "exception") if end is None else lines[end]
    rules = (rule for rule in catalogue() if any(re.search(each, traceback) for each in rule.tracebacks))
    return [_Hit(rule, len(lines) if end is None else end, ending, 0) for rule in rules]


def _crashed_in(text: str, lines: list[Line]) -> Iterator[_Hit]:
    frames = crash_frames(text)
    for rule in catalogue():
        if frame := next((frame for frame in frames if any(re.search(each, frame) for each in rule.backtraces)), None):
            yield _Hit(rule, len(lines), Line(frame, "output"), 0)


def _code_patterns(codes: tuple[str, ...], letters: str) -> tuple[str, ...]:
    """Return patterns for error codes. A bare number may be a size or a pid, so a word must announce it."""
    announced = r"(?i:code(?:\s+is)?|result|\bret|failed|error)[\s:=]{1,4}"
    present = (code for code in codes if code.lower() in letters)
    return tuple((announced if code.isdigit() else r"\b") + rf"{code}\b" for code in present)


@cache
def _parts(phrase: str) -> tuple[str, ...]:
    return tuple(_FILLER.sub("", part) for part in phrase.split("..."))


def _pattern(phrase: str) -> str:
    """Return a regex that ignores spacing and punctuation, which forums change, and case, except in a CONSTANT."""
    words = []
    for part in _parts(phrase):
        word = r"[\W_]{0,12}".join(part)
        short = len(part) < 12
        words.append(rf"(?<![A-Za-z\d]){word}(?![A-Za-z\d])" if short else word + r"(?!\d)" * part[-1].isdigit())
    return ("" if phrase.isupper() else "(?i)") + r".{0,400}?".join(words)
