"""Lists the ways in which a script checks values, exits and fails. The host reads scripts by these lists too."""

from __future__ import annotations

import ast
import re

from ..wire import EXIT_SKIP

#: Names that end the process when they are called, or raised.
EXITS = ("exit", "_exit", "quit", "SystemExit")
#: Attributes of an array that do not depend on its contents.
LAYOUT = ("shape", "dtype", "device", "ndim", "is_cuda", "stride")
#: The assertions that compare values, in any library.
VALUE_ASSERTIONS = re.compile(
    r"_?assert_?(\w*_)?(close|allclose|equal|almost_?equal|less)|check_grads|gradcheck", re.IGNORECASE
)
#: Those of torch and NumPy that hold for any two equal arrays. They compare shapes and types too.
EQUALITY_ASSERTIONS = (
    "assert_close", "assert_allclose", "assert_equal", "assert_array_equal", "assert_array_almost_equal",
)  # fmt: skip
#: Context managers that fail unless their body raises.
EXPECTS_ERROR = re.compile(r"raises|assert_?[rR]aises\w*")
#: Exit statuses that are no failure.
_GOOD_STATUSES = (0, None, EXIT_SKIP)


def called(node: ast.AST | None) -> str:
    """Return `c` for the call `a.b.c()`, and "" for what is not a call of a name."""
    function = getattr(node, "func", None)
    return getattr(function, "attr", "") or getattr(function, "id", "")


def exit_arguments(node: ast.AST) -> list[ast.expr] | None:
    """Return the arguments with which a statement exits, or None if it does not exit."""
    if isinstance(node, ast.Raise) and getattr(node.exc, "id", "") == "SystemExit":
        return []
    call = node.exc if isinstance(node, ast.Raise) else node.value if isinstance(node, (ast.Expr, ast.Return)) else None
    return call.args if isinstance(call, ast.Call) and called(call) in EXITS else None


def is_failure(node: ast.AST) -> bool:
    """Whether a statement is `assert False`, a `raise`, or an exit with a status that may be a failure's."""
    if isinstance(node, ast.Assert):
        return isinstance(node.test, ast.Constant) and not node.test.value
    statuses = exit_arguments(node)
    if statuses is None:
        return isinstance(node, ast.Raise)
    return any(getattr(status, "value", 1) not in _GOOD_STATUSES for status in statuses)


def calls_fail(node: ast.AST) -> bool:
    """Whether a statement calls a function such as `pytest.fail` or `os.abort`, as far as its name tells."""
    return isinstance(node, ast.Expr) and called(node.value) in ("fail", "abort")
