"""Finds the one block of Python in a piece of Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_kernrepro.corpus.pasted.lines import Refused, commented, is_code, outside_strings

_FENCE = re.compile(r"[ \t]*(?P<marks>`{3,}|~{3,})[ \t]*\{?\.?(?P<language>[\w+-]*)[^`]*$")
_QUOTE_MARK = re.compile(r"^(?:>(?: |$))+")
_PYTHON = re.compile(r"i?py(?:thon)?3?|pycon|python-repl|triton", re.IGNORECASE)
_IMPORTS = re.compile(r"[ \t]*(?:>>> |In ?\[[\d ]*\]: )?(?:import [\w.]+(?:$|[,;]| +as | +#)|from [\w.]+ import )")
_TRACEBACK = re.compile(r"Traceback \(most recent|^\s*File \".*\", line \d|^\S*(?:Error|Exception): |\berror: ")


@dataclass(frozen=True)
class _Block:
    language: str
    span: range  # the indexes of the lines between its fences


def without_fences(lines: list[str], *, is_markdown: bool) -> list[str]:
    """Comment out everything but the block of Python. A text without a fence is not Markdown, and stays as it is."""
    if all(_QUOTE_MARK.match(line) for line in lines if is_code(line)):
        lines = [_QUOTE_MARK.sub("", line) for line in lines]
    if not is_markdown and not any(_FENCE.match(lines[index]) for index in outside_strings(lines)):
        return lines
    span = _script_among(list(_blocks(lines)), lines).span
    return [line if index in span else commented(line) for index, line in enumerate(lines)]


def _blocks(lines: list[str]) -> Iterator[_Block]:
    """Yield the fenced blocks. Code before the first fence counts as one, since it has only lost its opening fence."""
    fences = [(index, fence) for index, line in enumerate(lines) if (fence := _FENCE.match(line))]
    first = fences[0][0] if fences else len(lines)
    if any(map(_IMPORTS.match, lines[:first])):
        yield _Block("", range(first))
        if len(fences) % 2 and not fences[0][1]["language"]:
            del fences[0]
    remaining = iter(fences)
    for start, opening in remaining:
        ends = (at for at, fence in remaining if not fence["language"] and fence["marks"].startswith(opening["marks"]))
        yield _Block(opening["language"], range(start + 1, next(ends, len(lines))))


def _script_among(blocks: list[_Block], lines: list[str]) -> _Block:
    scripts = [block for block in blocks if _is_python(block, lines[block.span.start : block.span.stop])]
    if len(scripts) > 1:
        # The second may be the rest of the script, a workaround, or a quote from a library.
        raise Refused(
            scripts[1].span.start - 1,
            f"this Markdown has {len(scripts)} fenced blocks of Python, and this is the second: "
            "keep the one that is the script, or join them into one",
        )
    if not scripts and len(blocks) == 1 and not blocks[0].language:
        return blocks[0]
    if not scripts:
        raise Refused(0, "no block of this Markdown is a Python script: put the script in a fence that says ```python")
    return scripts[0]


def _is_python(block: _Block, lines: list[str]) -> bool:
    """Whether the block is a script. People mark tracebacks as Python too, and often leave their code unmarked."""
    code = [line for line in lines if is_code(line)]
    if not code or _TRACEBACK.search(code[0]):
        return False
    if _PYTHON.fullmatch(block.language):
        return any(map(_IMPORTS.match, code)) or not any(line.startswith("Traceback (") for line in code)
    is_unmarked = block.language.lower() in ("", "text", "txt")
    # A traceback may quote an import, but a script has one before any frame.
    first_sign = next((line for line in code if _IMPORTS.match(line) or _TRACEBACK.search(line)), "")
    return is_unmarked and bool(_IMPORTS.match(first_sign))
