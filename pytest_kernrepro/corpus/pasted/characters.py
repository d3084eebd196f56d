"""Undoes what web pages and word processors do to code: indentation, curly quotes, odd blanks and HTML entities."""

from __future__ import annotations

import html
import re

from pytest_kernrepro.corpus.pasted.lines import COMMENT_OR_STRING, is_code, statement_starts

#: None of these is valid outside a string or a comment.
_PLAIN = str.maketrans(
    "“”„‘’\xa0\u2002\u2003\u2009\u202f\u3000–−（）［］，：＝", '"""\'\'      --()[],:=', "\u200b\u2060\ufeff"
)
_CURLY_STRING = r"[“”]{3}[^“”]*(?:[“”]{1,2}[^“”]+)*[“”]{3}|[“”„][^“”\n]*[“”]|[‘’][^‘’\n]*[‘’]"
#: Since Python 3.12 an f-string may hold its own quote. Only its line tells where it ends.
_NESTED_STRING = r"""\b[rR]?[fF][rR]?(?P<quote>["'])(?:(?!(?P=quote)).)*\{[^{}"'\n]*(?P=quote).*"""
_PIECE = re.compile(rf"(?P<kept>{_NESTED_STRING}|{COMMENT_OR_STRING})|(?P<curly>{_CURLY_STRING})|[^\x00-\x7f]")
_ENTITY = re.compile(r"&(?:lt|gt|amp|quot|nbsp|#39|#x27);")


def retyped(lines: list[str]) -> list[str]:
    """Return the lines with the characters that their author typed. Strings and comments stay as they are."""
    text = "\n".join(lines)
    if _ENTITY.search(text) and _ENTITY.search(re.sub(COMMENT_OR_STRING, "", text)):
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return _PIECE.sub(_plain, text).split("\n")


def _plain(piece: re.Match[str]) -> str:
    if piece["curly"]:
        return piece[0].translate(str.maketrans("“”„‘’", '"""\'\''))
    return piece["kept"] or piece[0].translate(_PLAIN)


def dedented(lines: list[str]) -> list[str]:
    """Return the lines without a margin that every statement has."""
    statements = [lines[index] for index in statement_starts(lines) if is_code(lines[index])]
    margin = re.split(r"[^ \t]", statements[0], maxsplit=1)[0] if statements else ""
    has_margin = all(line.startswith(margin) for line in statements)
    return [line.removeprefix(margin) for line in lines] if has_margin else lines
