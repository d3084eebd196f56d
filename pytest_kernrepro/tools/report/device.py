"""Writes the stack's device into a script that says "cuda", since its reader has nothing that redirects it."""

import ast
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from pytest_kernrepro.files.parsers import parse_python
from pytest_kernrepro.guest.case import cuda_sites

#: A node, a regex whose first match in the node's text is replaced, and the text that replaces it.
_Edit = tuple[Any, str, str]
_OWN_IS_CUDA = re.compile(r"\.is_cuda\s*(\(|=(?!=))|def is_cuda")


def on_device(source: str, device: str, extension: str) -> str:
    """Return the script with `device` in place of "cuda". `extension` is the module that teaches torch that device."""
    if (tree := parse_python(source)) is None:  # the stack's Python may be newer than ours
        return source
    data = source.encode("utf-8", "surrogateescape")
    starts = [0, 0, *accumulate(len(line) + 1 for line in data.split(b"\n"))]

    def span(node: Any) -> tuple[int, int]:
        return starts[node.lineno] + node.col_offset, starts[node.end_lineno] + node.end_col_offset

    sites = [*cuda_sites.find(tree), *((cuda_sites.DEVICE, value) for value in _values_of_device_variables(tree))]
    if _OWN_IS_CUDA.search(source):  # it may then belong to something other than a tensor
        sites = [site for site in sites if site[0] != cuda_sites.IS_CUDA]
    edits = [edit for kind, node in sites for edit in _edits(kind, node, device)]
    torch = [each for each in tree.body if isinstance(each, ast.Import) and each.names[0].name == "torch"]
    if extension and extension not in source and torch:
        edits.append((torch[0], r"\Z", f", {extension}"))
    # Before Python 3.12, an f-string cannot hold its own kind of quote.
    f_strings = [span(node) for node in ast.walk(tree) if isinstance(node, ast.JoinedStr)]
    found = ((re.compile(regex.encode()).search(data, *span(node)), text) for node, regex, text in edits)
    pieces, done = [], 0
    for (start, end), text in sorted({(match.span(), text) for match, text in found if match}):
        if start >= done:  # else it lies in a part that has been replaced whole
            is_quoted = any(first < start < last and data[last - 1 : last] == b'"' for first, last in f_strings)
            pieces += [data[done:start], (text.replace('"', "'") if is_quoted else text).encode()]
            done = end
    return b"".join([*pieces, data[done:]]).decode("utf-8", "surrogateescape")


def _values_of_device_variables(tree: ast.Module) -> Iterator[ast.expr]:
    """Yield what is given to variables with names like `device`. The hook needs no guess, as it sees their values."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and "dev" in ast.unparse(node.targets[0]).lower():
            yield node.value
        elif isinstance(node, ast.arguments):
            positional = zip(node.args[::-1], node.defaults[::-1], strict=False)
            pairs = [*positional, *zip(node.kwonlyargs, node.kw_defaults, strict=True)]
            yield from (value for arg, value in pairs if value and "dev" in arg.arg.lower())


def _edits(kind: str, node: Any, device: str) -> Iterator[_Edit]:
    if kind == cuda_sites.DEVICE:
        yield from _literal_edits(node, device)
    elif kind == cuda_sites.ASSERTED_TYPE:
        yield from _literal_edits(node.comparators[0], device)
    elif kind in (cuda_sites.MODULE, cuda_sites.IS_CUDA):
        yield node, r"cuda\Z", device
    elif kind == cuda_sites.IMPORT and getattr(node, "module", "") == "torch":
        aliases = (alias for alias in node.names if alias.name == "cuda")
        yield from ((alias, "cuda", device if alias.asname else f"{device} as cuda") for alias in aliases)
    elif kind == cuda_sites.IMPORT:
        parts = [alias for alias in node.names if alias.asname] if isinstance(node, ast.Import) else [node]
        yield from ((part, r"(?<=torch\.)cuda\b", device) for part in parts)
    else:
        given = [*node.args[:1], *(keyword.value for keyword in node.keywords if keyword.arg in ("device", None))]
        yield from (edit for value in given for edit in _literal_edits(value, device))
        if kind == cuda_sites.MOVE:
            yield _move_edit(node, device, has_index=bool(given))


def _move_edit(call: Any, device: str, *, has_index: bool) -> _Edit:
    name = call.func
    tail = ast.copy_location(ast.Pass(), call)  # from "cuda" to the closing bracket
    tail.lineno, tail.col_offset = name.end_lineno, name.end_col_offset - len("cuda")
    if not has_index:
        return tail, r"cuda\s*\(", f'to("{device}"{", " if call.keywords else ""}'
    if device != "cpu":
        return tail, "cuda", device
    options = "".join(f", {ast.unparse(keyword)}" for keyword in call.keywords if keyword.arg != "device")
    return tail, r"(?s).+", f'to("cpu"{options})'  # `.cpu()` takes no index


def _literal_edits(value: ast.expr, device: str) -> Iterator[_Edit]:
    if isinstance(value, ast.IfExp):
        yield from (edit for each in (value.body, value.orelse) for edit in _literal_edits(each, device))
    elif isinstance(value, ast.Dict):
        items = zip(value.keys, value.values, strict=True)
        devices = (each for key, each in items if getattr(key, "value", "") == "device")
        yield from (edit for each in devices for edit in _literal_edits(each, device))
    elif isinstance(value, ast.Constant | ast.JoinedStr) and re.fullmatch(r"f?'cuda(:\d+|:{.*)?'", ast.unparse(value)):
        yield value, r"cuda(:\d+)?" if device == "cpu" else "cuda", device
