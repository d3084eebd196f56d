"""Decides which way an `if` goes when its test is unknown: away from failure, and towards launches."""

from __future__ import annotations

import ast
import re
from typing import Any, Iterable

from ....case.check_syntax import EXPECTS_ERROR, called, calls_fail, exit_arguments, is_failure
from ....wire import EXIT_SKIP

_FAILURE_WORDS = re.compile(r"fail|err|bad|wrong|mismatch|problem", re.IGNORECASE)
_REJECTIONS = re.compile("Compil|OutOfResources")


def outcomes(tree: ast.Module) -> dict[ast.If, bool]:
    """Return the way to take for each `if` that has a better one."""
    launchers = _launching_functions(tree)
    found = {}
    for parent in ast.walk(tree):
        for _, block in ast.iter_fields(parent):
            for index, node in enumerate(block if isinstance(block, list) else ()):
                outcome = _outcome(node, block[index + 1 :], launchers) if isinstance(node, ast.If) else None
                if outcome is not None:
                    found[node] = outcome
    return found


def ways_out(loop: ast.While) -> list[ast.If]:
    """Return the `if` statements that end a loop without failing."""
    tests = (node for node in loop.body if isinstance(node, ast.If) and not fails(node.body))
    return [node for node in tests if isinstance(node.body[-1], (ast.Break, ast.Return))]


def must_fail(node: ast.With | ast.Try) -> int:
    """Return how many statements at the start of the body must raise, perhaps in a check, for the script to pass."""
    if isinstance(node, ast.With):
        calls: list[Any] = [item.context_expr for item in node.items]
        expecting = (call for call in calls if EXPECTS_ERROR.fullmatch(called(call)))
        return len(node.body) if any(map(_covers_a_check, expecting)) else 0
    handler = next((each for each in node.handlers if each.type is None or _covers_a_check(each.type)), None)
    if handler is None or fails(handler.body):
        return 0
    if fails(node.body[-1:]):
        return len(node.body) - 1
    return len(node.body) if fails(node.orelse) else 0


def fails_by_status(node: ast.With | ast.Try) -> bool:
    """Whether only an exit with a computed status follows the statements that must fail. It may well be 0."""
    ending = [*node.body[-1:], *node.orelse] if isinstance(node, ast.Try) else []
    return bool(ending) and all(map(_exits_with_a_variable, filter(_signals_failure, ending)))


def _covers_a_check(node: ast.expr) -> bool:
    """Whether a check on values could raise this exception, and not only Triton's rejection of a kernel."""
    return not _REJECTIONS.search(ast.dump(node))


def _outcome(node: ast.If, rest: list[ast.stmt], launchers: set[str]) -> bool | None:
    if fails(node.body) != fails(node.orelse):
        return fails(node.orelse)
    if leaves(node.body) and not node.orelse and fails(rest[-1:]) and not _exits_with_a_variable(rest[-1]):
        return True
    yes, no = (_count_launches(way if leaves(way) else way + rest, launchers) for way in (node.body, node.orelse))
    return None if yes == no else yes > no


def _launching_functions(tree: ast.Module) -> set[str]:
    """Return the names of the functions that launch a kernel, themselves or through others."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    names: set[str] = set()
    while True:
        more = {each.name for each in functions if each.name not in names and _count_launches(each.body, names)}
        if not more:
            return names
        names |= more


def _count_launches(block: Iterable[ast.stmt], launchers: set[str]) -> int:
    calls = (part for node in block for part in ast.walk(node) if isinstance(part, ast.Call))
    return sum(isinstance(call.func, ast.Subscript) or called(call) in launchers for call in calls)


def leaves(block: list[ast.stmt]) -> bool:
    """Whether a branch goes elsewhere than to the statement after it."""
    return any(isinstance(node, (ast.Return, ast.Continue, ast.Break, ast.Raise)) or exits(node) for node in block)


def exits(node: ast.stmt) -> bool:
    return exit_arguments(node) is not None


def fails(block: list[ast.stmt]) -> bool:
    """Whether a branch plainly ends in a failure or a skip, or takes note of a failure."""
    return any(map(_signals_failure, block))


def _signals_failure(node: Any) -> bool:
    if isinstance(node, ast.Return) and isinstance(node.value, ast.Constant):
        return type(node.value.value) is int and node.value.value != 0
    if isinstance(node, ast.AugAssign):
        return _collects_failures(node.target)
    if isinstance(node, ast.Expr) and called(node.value) in ("append", "add"):
        return _collects_failures(getattr(node.value.func, "value", None))  # type: ignore[attr-defined]
    skips = any(getattr(status, "value", None) == EXIT_SKIP for status in exit_arguments(node) or ())
    return skips or is_failure(node) or calls_fail(node)


def _exits_with_a_variable(node: ast.stmt) -> bool:
    return not all(isinstance(status, ast.Constant) for status in exit_arguments(node) or ())


def _collects_failures(variable: ast.expr | None) -> bool:
    return bool(_FAILURE_WORDS.search(getattr(variable, "attr", "") or getattr(variable, "id", "")))
