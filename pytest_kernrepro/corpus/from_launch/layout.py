"""Lays out the parts of a script as a person would, and keeps outside text from becoming code."""

from __future__ import annotations

import ast
import contextlib
import io
import json
import re
import textwrap
import tokenize
from collections.abc import Callable, Iterable, Sequence

from pytest_kernrepro.files.parsers import parse_quietly

WIDTH = 120
INDENT = "    "
_PACKAGES = ("torch", "triton")


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)


def as_tuple(numbers: Sequence[int]) -> str:
    return repr(tuple(numbers))


def docstring(text: str) -> str:
    """Return a docstring that says the text, whatever characters it holds."""
    paragraphs = [textwrap.fill(" ".join(each.split()), WIDTH - 6) for each in re.split(r"\n\s*\n", text.strip())]
    escaped = "\n\n".join(paragraphs).replace("\\", "\\\\")
    escaped = "".join(each if each.isprintable() or each == "\n" else repr(each)[1:-1] for each in escaped)
    escaped = re.sub(r'"(?="|\Z)', r'\\"', escaped)
    escaped = re.sub(r"(?m)^#", r"\\x23", escaped)  # such a line could start a header, or name an encoding
    return f'"""{escaped}\n"""' if "\n" in escaped else f'"""{escaped}"""'


def call(function: str, *groups: Sequence[str]) -> list[str]:
    """Return a call in a function's body: on one line if it fits, and else with each group starting a line."""
    line = f"{function}({', '.join(each for group in groups for each in group)})"
    if len(INDENT + line) <= WIDTH:
        return [line]
    lines: list[str] = []
    for group in groups:
        for index, each in enumerate(group):
            if index and len(f"{INDENT}{lines[-1]} {each},") <= WIDTH:
                lines[-1] += f" {each},"
            else:
                lines.append(f"{INDENT}{each},")
    return [f"{function}(", *lines, ")"]


def import_groups(statements: Iterable[str]) -> tuple[str, str, str]:
    """Return the imports from `__future__`, from Python's own library, and from packages."""
    groups: tuple[list[str], ...] = [], [], []
    for statement in sorted(set(statements), key=lambda each: (each.startswith("from"), each)):
        package = statement.split()[1].partition(".")[0]
        groups[0 if package == "__future__" else 2 if package in (*_PACKAGES, "numpy") else 1].append(statement)
    future, standard, packages = ("\n".join(group) for group in groups)
    return future, standard, packages


def top_level(parts: Sequence[str]) -> str:
    """Join statements, with two empty lines around each that is more than an assignment."""
    text = ""
    for before, part in zip(["", *parts], parts, strict=False):
        is_run = all(re.fullmatch(r"\w+ = .*", each) for each in (before, part))
        text += ("" if not before else "\n" if is_run else "\n\n\n") + part
    return text


def scrubbed(source: str, scrub: Callable[[str], str]) -> str:
    """Pass the comments and strings through `scrub`. Names stay, since one may happen to be a user's or a host's."""
    starts = [0, 0]
    for line in io.StringIO(source):
        starts.append(starts[-1] + len(line))
    pieces, done = [], 0
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if tokenize.tok_name[token.type] in ("COMMENT", "STRING", "FSTRING_MIDDLE"):
            clean = _scrubbed_token(token, scrub)
            if clean != token.string:
                start = starts[token.start[0]] + token.start[1]
                pieces += [source[done:start], clean]
                done = start + len(token.string)
    return "".join([*pieces, source[done:]])


def _scrubbed_token(token: tokenize.TokenInfo, scrub: Callable[[str], str]) -> str:
    if token.type == tokenize.COMMENT:  # a comment of the library's must not be taken for the start of a header
        return re.sub(r"^# /// ", "# // ", scrub(token.string))
    clean = scrub(token.string)
    if token.type != tokenize.STRING or clean == token.string:
        return clean
    with contextlib.suppress(SyntaxError):
        if isinstance(getattr(parse_quietly(clean).body[0], "value", None), ast.Constant | ast.JoinedStr):
            return clean
    return '"***"'  # scrubbing took a quotation mark or an escape with it
