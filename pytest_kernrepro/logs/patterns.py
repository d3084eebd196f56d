"""Turns a line of a log into a pattern that the same failure still matches on another day and machine."""

from __future__ import annotations

import re
from collections.abc import Sequence

#: About this much of a line goes into a pattern; the rest of a long diagnostic is types and shapes.
_WIDTH = 160

#: What differs between runs and machines, and the pattern that stands in for it.
_VOLATILE = {
    r"(?<![\w/])(?:~|\.{1,2}|<[\w-]+>)?/[\w.@+~-][^\s'\"`(),;\]]*": r"\S+",  # paths
    r"(?<![\w.+-])[\w.+-]+(?:/[\w.+-]+)+\.[a-z]\w*[\d:]*": r"\S+",
    r"\b[\w-]+\.(?:py|cc|cpp|cu|cuh|h|hpp|c|ll|mlir|ptx|cubin|so|o)\b(?::\d+)*": r"\S+",
    r"\b[\w-]+(?:\.[\w-]+)+\.(?:com|net|org|edu|cn|local|internal|lan)\b(?![.(])": r"\S+",  # hosts
    r"\b(?:\d+\.){3}\d+:\d+": r"\S+",
    r"\btmp\w{6,}|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=[a-z]*\d)[0-9a-z]{20,}\b": r"\S+",
    r"\b0x[0-9a-fA-F]{5,}\b": r"0x\w+",
    r"\b\d{4}-\d\d-\d\d[T -]?|\b\d\d:\d\d:\d\d[\d.,]*Z?": r"\S+ ?",
    r"(?:(?<=\b[Ll]ine )|(?<=\b[Cc]olumn )|(?<=\b(?:pid|PID|tid)[ =:])|(?<=\bPID: )|(?<=\bGPU )|(?<=cuda:))\d+": r"\d+",
    r"(?<=\":)\d+:\d+|(?<=\bat )\d+:\d+": r"\d+:\d+",
    r"%\d+\b": r"%\d+",  # SSA values
    r"(?<=[a-z])\.\d+(?=\")": r"[.\d]*",  # XLA's instruction numbers
    r"\b\d+(?:\.\d+)?(?= ?(?:[mun]?s|seconds|[KMG]i?B)\b)": r"[\d.]+",
}
_NUMBER = r"(?<![\w.])[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?(?!\w)"
_ANY_NUMBER = r"[-+.\de]+"
_TOKEN = re.compile("|".join([*(f"({part})" for part in _VOLATILE), _NUMBER, r"[a-z]+-\d\d?\b|\w+|\s+|."]))
_STAND_INS = tuple(_VOLATILE.values())

_VALUE = rf"(?:{_NUMBER}|-?\b(?:nan|inf)\b)"
_DATA_TYPE = r"(?:b?float|u?int|complex|bf|fp|[fiu])(?:1|4|8|16|32|64|128)(?:_?[eE]\d\w*)?"
#: What differs between the tests that one bug fails, because it comes from their parameters.
_PARAMETERS = {
    rf"\b(?:\d+x)+\w+|\b{_DATA_TYPE}\b": r"\w+",
    rf"[(\[]+{_VALUE}(?:[, )(\]\[.]+{_VALUE})*[, .]*[)\]]+": r"[(\[][-+.\w, ()\[\]]*",  # shapes and values
    _VALUE: r"[-+.\w]+",
}
_BROAD_STAND_INS = (*_STAND_INS, *_PARAMETERS.values())
_BROAD_TOKEN = re.compile("|".join([*(f"({part})" for part in (*_VOLATILE, *_PARAMETERS)), r"\w+|\s+|."]))
_LONGEST_LINE = 2000


def pattern_for(lines: Sequence[str], *, numbers: bool = True) -> str | None:
    """Return a pattern for one line as several runs printed it, or None when they did not print the same thing.

    Numbers are kept if `numbers` is set and all the runs agree on them.
    """
    tokens = [_tokens(line, numbers) for line in lines]
    shortest = min(map(len, tokens))
    if any(each[:shortest] != tokens[0][:shortest] for each in tokens) and numbers:
        return pattern_for(lines, numbers=False)
    parts = []
    for column in zip(*tokens, strict=False):
        if len(set(column)) == 1:
            parts.append(column[0])
        elif all(re.fullmatch(r"\w*\d\w*", token) for token in column):
            parts.append(r"\w+")
        else:
            return None
    return _joined(parts, _STAND_INS)


def broad_pattern(line: str) -> str:
    """Return a pattern that the line shares with those that differ from it only in numbers, shapes and data types."""
    parts: list[str] = []
    width = 0
    for token in _BROAD_TOKEN.finditer(line[:_LONGEST_LINE]):
        if token.lastindex:
            parts.append(_BROAD_STAND_INS[token.lastindex - 1])
        else:
            parts.append(_literal(token[0], numbers=False))
        width += 3 if token.lastindex else len(token[0])
        if width > _WIDTH:
            break
    return _joined(parts, _BROAD_STAND_INS) or ""


def _joined(parts: list[str], stand_ins: Sequence[str]) -> str | None:
    """Join the pieces of a pattern, without those at its ends that say nothing."""
    while parts and not parts[0][0].isalnum():
        del parts[0]
    while parts and (parts[-1] in stand_ins or parts[-1] in (" ", r"\s+", ",", ":")):
        del parts[-1]
    if parts and parts[-1][-1].isdigit():
        parts.append(r"\b")
    return "".join(parts) or None


def escape(text: str) -> str:
    """Escape as `re.escape` does, but only where it is needed, because people read the result."""
    return re.sub(r"[.^$*+?{}\[\]\\|()]", r"\\\g<0>", text)


def _tokens(line: str, numbers: bool) -> list[str]:
    tokens = []
    width = 0
    for token in _TOKEN.finditer(line):
        tokens.append(_STAND_INS[token.lastindex - 1] if token.lastindex else _literal(token[0], numbers))
        width += 3 if token.lastindex or re.fullmatch(_NUMBER, token[0]) else len(token[0])
        if width > _WIDTH:
            break
    return tokens


def _literal(token: str, numbers: bool) -> str:
    if token.isspace():
        return " " if token == " " else r"\s+"
    if not token.isprintable():
        return "."
    if not re.fullmatch(_NUMBER, token):
        return escape(token)
    if not numbers:
        return _ANY_NUMBER
    # The last digits of a float depend on the order of a sum.
    long = re.fullmatch(r"(.*\.0*[1-9]\d\d)\d+(e.*)?", token)
    return rf"{escape(long[1])}\d*{escape(long[2] or '')}" if long else escape(token)
