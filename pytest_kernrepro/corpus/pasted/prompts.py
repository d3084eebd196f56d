"""Takes the code out of a session of Python's or IPython's interpreter."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field

from pytest_kernrepro.corpus.pasted.characters import retyped
from pytest_kernrepro.corpus.pasted.lines import Refused, commented, is_code, outside_strings
from pytest_kernrepro.files.parsers import parse_python

_PROMPT = re.compile(r"\s*(?:>>>|(?P<numbered>In\s?\[[\d\s*]*\]:))(?:\s|$)")
_CONTINUATION = re.compile(r"\s*\.{3,}:?(?:\s|$)")
_VALUE = re.compile(r"\s*Out\s?\[\d+\]:")
_STATEMENT = re.compile(r"import \w+(?:$|[,.]| as )|from [\w.]+ import |def \w+\(.*[:(,]$|@\w+\.\w+")


@dataclass
class _Input:
    """What was typed after one prompt."""

    start: int
    is_numbered: bool
    code: list[str]
    has_continuations: bool = False
    output: list[str] = field(default_factory=list)

    def shows_a_value(self) -> bool:
        if self.is_numbered:
            return any(map(_VALUE.match, self.output))
        return any(map(is_code, self.output)) and not any("Traceback (" in line for line in self.output)


def without_prompts(lines: list[str]) -> list[str]:
    """Return the lines without their prompts, and with the session's banner and output commented out."""
    first = next((index for index in outside_strings(lines) if _PROMPT.match(lines[index])), None)
    if first is None:
        return lines
    _require_no_code(lines[:first], 0)
    script = [commented(line) for line in lines[:first]]
    for typed in _inputs(lines, first):
        _require_no_code(typed.output, typed.start + len(typed.code))
        script += printing_its_value(typed.code) if typed.shows_a_value() else typed.code
        script += map(commented, typed.output)
    return script


def _inputs(lines: list[str], first: int) -> list[_Input]:
    inputs: list[_Input] = []
    for index, line in enumerate(lines[first:], first):
        if prompt := _PROMPT.match(line):
            inputs.append(_Input(index, bool(prompt["numbered"]), [line[prompt.end() :]]))
        elif (more := _CONTINUATION.match(line)) and not inputs[-1].output:
            inputs[-1].code.append(line[more.end() :])
            inputs[-1].has_continuations = True
        else:
            inputs[-1].output.append(line)
    for typed in inputs:
        if typed.is_numbered and not typed.has_continuations and not typed.code[0].strip():
            # In a notebook's page the prompt stands alone above its cell.
            end = next((at for at, line in enumerate(typed.output) if _VALUE.match(line)), len(typed.output))
            typed.code += typed.output[:end]
            del typed.output[:end]
    return inputs


def _require_no_code(output: list[str], start: int) -> None:
    """Refuse output that looks like code, since it would silently not run."""
    for index, line in enumerate(output, start):
        if _STATEMENT.match(line):
            raise Refused(index, "this line of code has no prompt, while others have one: remove all the prompts")


def printing_its_value(cell: list[str]) -> list[str]:
    """Put a `print` around the cell's last expression, whose value an interpreter shows and a script would not."""
    cell = retyped(cell)
    tree = parse_python("\n".join(cell))
    last = tree.body[-1] if tree and tree.body else None
    if not isinstance(last, ast.Expr) or cell[last.lineno - 1].startswith("print("):
        return cell
    encoded = [line.encode("utf-8", "replace") for line in cell]  # The columns count bytes.
    insertions = (last.end_lineno, last.end_col_offset, b")"), (last.lineno, last.col_offset, b"print(")
    for number, column, text in insertions:
        index = (number or last.lineno) - 1
        encoded[index] = encoded[index][:column] + text + encoded[index][column:]
    return [line.decode() for line in encoded]
