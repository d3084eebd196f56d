"""Small questions about Python's syntax trees."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef
Try = (ast.Try, getattr(ast, "TryStar", ast.Try))
_EXITS = ("exit", "_exit", "quit", "SystemExit")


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
    """Whether one of the block's own statements ends the script as a failure, whatever the values are."""
    for node in block:
        if isinstance(node, ast.Assert) and isinstance(node.test, ast.Constant) and not node.test.value:
            return True
        call = node.exc if isinstance(node, ast.Raise) else node.value if isinstance(node, ast.Expr) else None
        if isinstance(call, ast.Call) and last_name(call) in _EXITS:
            if any(getattr(status, "value", 1) not in (0, None, 77) for status in call.args):
                return True
        elif isinstance(node, ast.Raise) or (isinstance(call, ast.Call) and last_name(call) in ("fail", "abort")):
            return True
    return False


def leaves(node: ast.AST) -> bool:
    """Whether the statement can keep those after it from running, without failing."""
    return any(
        isinstance(part, ast.Return | ast.Continue | ast.Break)
        or (isinstance(part, ast.Expr | ast.Raise) and not fails([part]) and _calls_exit(part))
        for part in run_at_once([node])
    )


def _calls_exit(node: ast.Expr | ast.Raise) -> bool:
    return last_name(node.exc if isinstance(node, ast.Raise) else node.value) in _EXITS


def is_check(node: ast.AST) -> bool:
    """Whether this is an `assert`, or a call such as `assert_close`."""
    return isinstance(node, ast.Assert) or (isinstance(node, ast.Call) and bool(re.match("_?assert", last_name(node))))


def expects_failure(node: ast.AST) -> bool:
    """Whether a `try` or a `with` makes the script fail unless its body raises."""
    if isinstance(node, ast.With):
        return any(re.fullmatch(r"raises|assert_?[rR]aises\w*", last_name(item.context_expr)) for item in node.items)
    return isinstance(node, Try) and (fails(node.orelse) or (len(node.body) > 1 and fails(node.body[-1:])))
