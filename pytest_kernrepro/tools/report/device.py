"""Writes the stack's device into a script that says "cuda", since its reader has nothing that redirects it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import accumulate

_KEYWORDS = ("device", "device_type", "map_location")
_CALLS = ("to", "device", "autocast", "set_default_device", "Generator")
_CUDA = re.compile(r"cuda(:\d+)?")

_Position = tuple[int, int]  # a line, and a byte in it
_Edit = tuple[_Position, _Position, str]


def on_device(source: str, device: str, extension: str) -> str:
    """Only the usual spellings are changed. `extension` teaches torch the device."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # the stack's Python may be newer than ours
        return source
    edits = {edit for node in ast.walk(tree) for edit in _edits(node, device)}
    torch = (each for each in tree.body if isinstance(each, ast.Import) and each.names[0].name == "torch")
    if extension and extension not in source and (first := next(torch, None)):
        edits.add((_end(first), _end(first), f", {extension}"))
    data = source.encode("utf-8", "surrogateescape")
    starts = [0, 0, *accumulate(len(line) + 1 for line in data.split(b"\n"))]
    for (line, column), (last, end), text in sorted(edits, reverse=True):
        data = data[: starts[line] + column] + text.encode() + data[starts[last] + end :]
    return data.decode("utf-8", "surrogateescape")


def _edits(node: ast.AST, device: str) -> Iterator[_Edit]:
    values: list[ast.expr] = []
    if isinstance(node, ast.Call):
        called = getattr(node.func, "attr", "")
        if called == "cuda" and not node.args and not node.keywords:
            line, column = _end(node.func)
            yield (line, column - len("cuda")), _end(node), f'to("{device}")'
        values = [*node.args[: called in _CALLS], *(each.value for each in node.keywords if each.arg in _KEYWORDS)]
    elif isinstance(node, ast.Attribute) and node.attr == "cuda" and getattr(node.value, "id", "") == "torch":
        yield (node.lineno, node.col_offset), _end(node), f"torch.{device}"
    elif isinstance(node, ast.Assign) and "dev" in ast.unparse(node.targets[0]).lower():
        values = [node.value.body if isinstance(node.value, ast.IfExp) else node.value]
    elif isinstance(node, ast.arguments):
        pairs = [*zip(node.args[::-1], node.defaults[::-1], strict=False)]
        pairs += [(arg, value) for arg, value in zip(node.kwonlyargs, node.kw_defaults, strict=True) if value]
        values = [value for arg, value in pairs if "dev" in arg.arg.lower()]
    for value in values:
        if isinstance(value, ast.Constant) and (named := _CUDA.fullmatch(str(value.value))):
            line, column = _end(value)  # the quotes stay, as an f-string around them needs
            kept = named[1] if named[1] and device != "cpu" else ""
            yield (line, column - 1 - len(named[0])), (line, column - 1), device + kept


def _end(node: ast.expr | ast.stmt) -> _Position:
    return node.end_lineno or 0, node.end_col_offset or 0
