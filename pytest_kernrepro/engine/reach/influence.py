"""Tells what a script's tests depend on: the results of its work, or the kind of card."""

from __future__ import annotations

import ast
import functools
import re

from pytest_kernrepro.engine.reach import syntax
from pytest_kernrepro.engine.reach.outline import INPUTS, MOST_ROUNDS, QUESTIONS, Outline, bound_by
from pytest_kernrepro.engine.reach.syntax import first_name, last_name

#: Calls whose answer only a real card can give.
_ABOUT_CARD = re.compile(r"get_device_(capability|properties|name)|get_current_target|is_\w+_supported|mem_get_info")


def depends_on_results(outline: Outline, node: ast.AST) -> bool:
    """Return whether the expression's value may come from the work, and not merely from questions about the machine."""
    return bool(outline.work_in(node)) or not _results(outline).isdisjoint(_values_in(node))


@functools.lru_cache(maxsize=4)
def _results(outline: Outline) -> set[str]:
    """Return the variables that may hold a result of the work, and the functions that may return one."""
    work = {each.node for each in outline.work}
    # A launch leaves its results in its arguments, and a function may have been given any result.
    names = {first_name(each) for node in work for each in getattr(node, "args", ())} - outline.packages
    sources = [*outline.assignments, *(({name}, node) for name, node in outline.functions.items())]
    for node in outline.files:
        if isinstance(node, ast.Call) and (function := outline.functions.get(last_name(node))):
            sources += [({name.arg}, value) for name, value in zip(function.args.args, node.args, strict=False)]
        elif isinstance(node, ast.If):  # what a branch sets depends on its test
            changed = (part for part in ast.walk(node) if isinstance(part, ast.Assign | ast.AugAssign | ast.Expr))
            sources += [(_changed_by(part), node.test) for part in changed]
    used = [(bound, _values_in(value), not work.isdisjoint(ast.walk(value))) for bound, value in sources]
    for _ in range(MOST_ROUNDS):
        names |= {name for bound, values, works in used if works or values & names for name in bound}
    return names - {"", "args", "self"}


def branches_on_card(outline: Outline) -> list[ast.If]:
    """Return the `if` statements whose test depends on what kind of card there is."""
    asks = {node for node in outline.files if isinstance(node, ast.Call) and _ABOUT_CARD.fullmatch(last_name(node))}
    if not asks:
        return []
    names: set[str] = set()

    def depends(node: ast.AST) -> bool:
        return not asks.isdisjoint(ast.walk(node)) or not names.isdisjoint(syntax.names_in(node))

    returns = [
        ({name}, node)
        for name, function in outline.functions.items()
        for node in ast.walk(function)
        if isinstance(node, ast.Return)
    ]
    sources = [(bound, value) for bound, value in (*outline.assignments, *returns) if not _makes_array(outline, value)]
    for _ in range(MOST_ROUNDS):
        names |= {name for bound, value in sources if depends(value) for name in bound}
    return [node for node in outline.files if isinstance(node, ast.If) and depends(node.test)]


def _makes_array(outline: Outline, node: ast.AST) -> bool:
    calls = (part for part in ast.walk(node) if isinstance(part, ast.Call))
    return bool(outline.work_in(node)) or any(INPUTS.fullmatch(last_name(call)) for call in calls)


def _changed_by(node: ast.Assign | ast.AugAssign | ast.Expr) -> set[str]:
    if isinstance(node, ast.Expr):
        return {first_name(node.value)} if last_name(node.value) in ("append", "add", "extend") else set()
    return {
        name for each in (node.targets if isinstance(node, ast.Assign) else [node.target]) for name in bound_by(each)
    }


def _values_in(node: ast.AST) -> set[str]:
    """Return the names whose values an expression uses. A question about a value, such as its device, uses none."""
    if isinstance(node, ast.Attribute) and QUESTIONS.fullmatch(node.attr) and node.attr not in ("get", "count"):
        return set()
    if isinstance(node, ast.Name):
        return {node.id}
    return {name for child in ast.iter_child_nodes(node) for name in _values_in(child)}
