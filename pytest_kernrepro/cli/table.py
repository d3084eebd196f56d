"""Prints headings, sentences and tables for a terminal or as Markdown. Their content is never read as markup."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from pytest_kernrepro.history.display import one_line

# An underscore inside a word is not emphasis, and ids are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)(?<!::)|(?<=www)\.|^[-+=]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", "@": "@&#8203;"})
_COLOURS = {
    **dict.fromkeys(("pass", "compiles", "fixed", "first good"), 32),
    **dict.fromkeys(("xfail", "flaky", "first bad"), 33),
    **dict.fromkeys(("fail", "regressed", "changed", "broken"), 31),
    "error": 35,
}


def markdown(text: object) -> str:
    """Return the text on one line, escaped so that nothing becomes markup, a link or a mention."""
    escaped = _MARKUP.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)
    return re.sub("^>", "&gt;", escaped)


class Page:
    """Prints blocks with a blank line between them."""

    def __init__(self, as_markdown: bool = False) -> None:
        self._markdown = as_markdown
        self._colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self._started = False

    def heading(self, text: str) -> None:
        self._block([f"### {markdown(text)}" if self._markdown else self._paint(one_line(text), 1)])

    def say(self, *sentences: str) -> None:
        """Print one sentence as a paragraph, or several as a list."""
        bullet = "- " if len(sentences) > 1 else ""
        self._block([bullet + markdown(each) if self._markdown else one_line(each) for each in sentences])

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Print a table without its empty columns. A table with no rows prints nothing."""
        clean = functools.cache(markdown if self._markdown else one_line)  # columns repeat themselves
        body = [list(map(clean, row)) for row in rows]
        columns = [[name, *(row[i] for row in body)] for i, name in enumerate(header) if any(row[i] for row in body)]
        if self._markdown:
            columns = [[name, "---", *values] for name, *values in columns]
            self._block([f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)])
        else:
            padded = [self._padded(column) for column in columns]
            self._block(["  ".join(row).rstrip() for row in zip(*padded, strict=True)])

    def _padded(self, column: list[str]) -> list[str]:
        widths = {value: len(value) if value.isascii() else cell_len(value) for value in column}
        width = max(widths.values())
        colours = {value: _COLOURS.get(value.partition(",")[0]) for value in widths}
        codes = [1, *map(colours.get, column[1:])]
        return [
            self._paint(value, code) + " " * (width - widths[value]) for value, code in zip(column, codes, strict=True)
        ]

    def _paint(self, text: str, code: int | None) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self._colour and code else text

    def _block(self, lines: list[str]) -> None:
        if lines:
            print("\n" * self._started + "\n".join(lines))
            self._started = True
