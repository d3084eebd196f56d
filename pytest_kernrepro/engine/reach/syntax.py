"""Answers small questions about Python's syntax trees."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from pytest_kernrepro.guest.case.check_syntax import EXPECTS_ERROR, calls_fail, exit_arguments, is_failure

Function = ast.FunctionDef | ast.AsyncFunctionDef
Try = (ast.Try, getattr(ast, "TryStar", ast.Try))


def last_name(node: ast.AST | None) -> str:
    """Return `c` for `a.b.c`, for `c[0]` and for `a.c()`."""
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return str(getattr(node, "attr", "") or getattr(node, "id", ""))


def first_name(node: ast.AST) -> str:
    """Return `a` for `a.b.c`, for `a[0]` and for `a.b().c`."""
    while isinstance(node, ast.Call | ast.Subscript | ast.Attribute):
        node = node.func if isinstance(node, ast.Call) else node.value
    return str(getattr(node, "id", ""))


def names_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def run_at_once(block: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the nodes of a block, but for those of the functions that it only defines."""
    for node in block:
        yield node
        if not isinstance(node, Function | ast.Lambda):
            yield from run_at_once(ast.iter_child_nodes(node))


def fails(block: Iterable[ast.stmt]) -> bool:
    """Return whether one of the block's own statements ends the script as a failure, whatever the values are."""
    return any(is_failure(node) or calls_fail(node) for node in block)


def leaves(node: ast.AST) -> bool:
    """Return whether the statement can keep those after it from running, without failing."""
    return any(
        isinstance(part, ast.Return | ast.Continue | ast.Break)
        or (exit_arguments(part) is not None and not is_failure(part))
        for part in run_at_once([node])
    )


def is_check(node: ast.AST) -> bool:
    """Return whether this is an `assert`, or a call such as `assert_close`."""
    return isinstance(node, ast.Assert) or (isinstance(node, ast.Call) and bool(re.match("_?assert", last_name(node))))


def expects_failure(node: ast.AST) -> bool:
    """Return whether a `try` or a `with` makes the script fail unless its body raises."""
    if isinstance(node, ast.With):
        return any(EXPECTS_ERROR.fullmatch(last_name(item.context_expr)) for item in node.items)
    return isinstance(node, Try) and (fails(node.orelse) or (len(node.body) > 1 and fails(node.body[-1:])))
