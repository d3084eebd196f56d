"""Tells which lines of nearly valid Python lie in a string or a bracket. Python's own tokenizer would give up."""

from __future__ import annotations

import re
from collections.abc import Iterator

#: A comment or a string. The loops are unrolled so that a long string needs no deep backtracking.
COMMENT_OR_STRING = "|".join(
    [
        r"#[^\n]*",
        *(rf"{q * 3}[^{q}\\]*(?:(?:\\[\s\S]|{q}(?!{q}{q}))[^{q}\\]*)*(?:{q * 3}|\\?\Z)" for q in "\"'"),
        *(rf"{q}[^{q}\\\n]*(?:\\[\s\S][^{q}\\\n]*)*{q}?" for q in "\"'"),
    ]
)
_TOKEN = re.compile(rf"{COMMENT_OR_STRING}|\\\n|[\n()\[\]{{}}]")


class Refused(Exception):
    """Says why the line at `index`, counted from 0, cannot become Python."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index


def is_code(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")


def commented(line: str) -> str:
    return f"# {line}" if is_code(line) else line


def outside_strings(lines: list[str]) -> list[int]:
    """Return the indexes of the lines that do not start inside a string."""
    return [index for index, _ in _line_starts(lines)]


def statement_starts(lines: list[str]) -> list[int]:
    """Return the indexes of the lines that do not continue an earlier one."""
    return [index for index, continues in _line_starts(lines) if not continues]


def _line_starts(lines: list[str]) -> Iterator[tuple[int, bool]]:
    yield 0, False
    index = depth = 0
    for token in (match[0] for match in _TOKEN.finditer("\n".join(lines))):
        index += token.count("\n")
        depth = max(depth + (token in "([{") - (token in ")]}"), 0)
        if token in ("\n", "\\\n"):
            yield index, depth > 0 or token != "\n"
