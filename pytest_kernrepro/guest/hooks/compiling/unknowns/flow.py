"""Follows a made-up value through one function's source, to the places where it may choose between launches."""

from __future__ import annotations

import ast
from types import FrameType
from typing import Any, Iterable

from ....case.check_syntax import LAYOUT, called
from . import branches
from .may_launch import launches_in, run_at_once, tree_of

_READS = ("item", "tolist", "int", "bool", "float", "str", "repr", "format")
_ADDS = ("append", "add", "extend", "update")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Flow:
    """Works out what the value that a frame has just read can do to the rest of its function.

    In a script, each `if` reports which way it went, so it is only `watched` here. In a library, one launch of each of
    the `groups` must follow for the value to have done no harm.
    """

    def __init__(self, frame: FrameType, is_script: bool, test: tuple[int, int] | None) -> None:
        """`test` is the line and column of the test that the value is, where that is known."""
        self.names = {**frame.f_globals, **frame.f_locals}
        self.watched: set[tuple[int, int]] = set()  # the line and column of each such test
        self.groups: list[list[ast.Call]] = []
        self.chooses = 0  # the line of a launch whose kernel or constants the value chose
        self.returns = self.is_stored = False
        self._is_script, self._test = is_script, test
        self._computed: set[str] = set()  # the variables that hold the value, or one computed from it
        self._chosen: set[str] = set()  # and those that hold whatever it chose
        self.scope, self.statement = locate(frame.f_code.co_filename, frame.f_lineno)
        if self.statement is None:
            self.returns = True
        else:
            self._follow(self.statement)
        del self.names  # which would keep the frame's tensors alive

    @property
    def goes_anywhere(self) -> bool:
        return bool(self._computed or self._chosen or self.groups or self.chooses or self.returns or self.is_stored)

    def _follow(self, source: ast.stmt) -> None:
        loops = [node for node in path_to(self.scope, source) if isinstance(node, (ast.For, ast.While))]
        start = min(node.lineno for node in (source, *loops))
        later = [node for node in run_at_once(self.scope.body) if isinstance(node, ast.stmt) and node.lineno >= start]
        done = {source}
        self._visit(source, True)
        while True:
            reached = [node for node in later if node not in done and self._uses(_own_parts(node))]
            if not reached:
                return
            done.update(reached)
            for node in reached:
                self._visit(node, False)

    def _uses(self, nodes: Iterable[ast.AST], names: set[str] | None = None) -> bool:
        names = self._computed | self._chosen if names is None else names
        return any(not names.isdisjoint(_values_in(node)) for node in nodes)

    def _decides(self, test: ast.expr, is_source: bool) -> bool:
        if (test.lineno, test.col_offset) == self._test:
            return True
        return (is_source and (not self._is_script or _reads(test))) or self._uses([test])

    def _visit(self, node: Any, is_source: bool) -> None:
        parts = _own_parts(node)
        self._visit_expressions(parts, is_source)
        if isinstance(node, (ast.If, ast.While, ast.For)):
            self._visit_branch(node)
        elif isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)) and node.value:
            self._bind([node], self._chosen if self._holds_choice([node.value], is_source) else self._computed)
        elif isinstance(node, ast.Expr):
            self._bind([node], self._computed)
        if isinstance(node, ast.Return) or any(isinstance(part, ast.Yield) for part in run_at_once(parts)):
            self.returns = True

    def _holds_choice(self, nodes: list[Any], is_source: bool) -> bool:
        parts = (part for node in nodes for part in ast.walk(node))
        return self._uses(nodes, self._chosen) or any(self._is_picked(part, is_source) for part in parts)

    def _is_picked(self, node: ast.AST, is_source: bool) -> bool:
        """Whether the value picks this object from a table, or from two."""
        if isinstance(node, ast.Subscript):
            reads = is_source and _reads(node.slice)
            return reads or self._uses([node.slice]) or self._is_picked(node.value, is_source)
        return isinstance(node, ast.IfExp) and self._decides(node.test, is_source)

    def _visit_expressions(self, parts: list[Any], is_source: bool) -> None:
        for call in launches_in(parts, self.names):
            kernel = call.func
            if isinstance(kernel, ast.Subscript) and not _is_table(kernel.value, self.names):
                kernel = kernel.value  # without its grid
            arguments = [*call.args, *call.keywords]
            # In a library a number that was read is a plain one, so nothing shows what a helper does with it.
            is_lost = not self._is_script and kernel is call.func and self._uses(arguments)
            if is_lost or self._holds_choice([kernel, *arguments], is_source):
                self.chooses = self.chooses or call.lineno
        for part in run_at_once(parts):
            if isinstance(part, ast.IfExp) and self._decides(part.test, is_source):
                self._branch(part.test, [part.body], [part.orelse])
            elif isinstance(part, ast.BoolOp) and not self._is_script and self._decides(part.values[0], is_source):
                self._add_group(launches_in(part.values[1:], self.names))

    def _visit_branch(self, node: Any) -> None:
        inside = [part for part in run_at_once([*node.body, *node.orelse]) if isinstance(part, ast.stmt)]
        self._bind(inside, self._chosen)
        self.returns = self.returns or any(isinstance(part, ast.Return) and part.value for part in inside)
        if isinstance(node, ast.If):
            rest = skipped_by_leaving(self.scope, node) if any(map(leaves, (node.body, node.orelse))) else []
            self._branch(node.test, node.body, node.orelse, rest)
            return
        if isinstance(node, ast.For):
            self._chosen |= _values_in(node.target)
        self._add_group(launches_in(node.body, self.names))

    def _branch(self, test: ast.expr, *ways: list[Any]) -> None:
        self.watched.add((test.lineno, test.col_offset))
        for way in ways if not self._is_script else ():
            self._add_group([] if branches.fails(way[-1:]) else launches_in(way, self.names))

    def _add_group(self, calls: list[ast.Call]) -> None:
        if calls:
            self.groups.append(calls)

    def _bind(self, statements: list[Any], names: set[str]) -> None:
        for node in statements:
            targets = getattr(node, "targets", None) or ([node.target] if hasattr(node, "target") else [])
            if isinstance(node, ast.Expr) and called(node.value) in _ADDS:
                targets = [getattr(node.value.func, "value", node.value)]  # type: ignore[attr-defined]
            for target in targets:
                self.is_stored = self.is_stored or isinstance(target, ast.Attribute)
                names |= _values_in(target.value if isinstance(target, ast.Subscript) else target)


def _is_table(node: ast.expr, names: dict[str, Any]) -> bool:
    return isinstance(names.get(getattr(node, "id", "")), (dict, list, tuple))


def _reads(node: Any) -> bool:
    return any(called(part) in _READS or isinstance(part, ast.JoinedStr) for part in run_at_once([node]))


def _own_parts(statement: ast.stmt) -> list[Any]:
    """Return the expressions that the statement evaluates itself, without those of the blocks in it."""
    if isinstance(statement, (*_FUNCTIONS, ast.ClassDef)):
        return []
    if isinstance(statement, (ast.Assign, ast.AnnAssign)):
        return [statement.value] if statement.value else []
    if isinstance(statement, ast.For):
        return [statement.iter]
    return [node for node in ast.iter_child_nodes(statement) if isinstance(node, (ast.expr, ast.withitem))]


def _values_in(node: ast.AST) -> set[str]:
    """Return the variables, such as `x` and `self.x`, whose values an expression uses."""
    if isinstance(node, ast.Attribute) and node.attr in LAYOUT:
        return set()
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        whole = {f"{node.value.id}.{node.attr}"}
        return whole if isinstance(node.ctx, ast.Store) else whole | {node.value.id}
    if isinstance(node, ast.Name):
        return {node.id}
    return {name for child in ast.iter_child_nodes(node) for name in _values_in(child)}


def locate(filename: str, line: int) -> tuple[Any, ast.stmt | None]:
    """Return the function or module around a line, and the statement in it that begins to run there."""
    scope = node = tree_of(filename)
    statement = None
    while node is not None and getattr(statement, "lineno", 0) < line:
        inner = (each for each in _statements_in(node) if each.lineno <= line <= (each.end_lineno or 0))
        outer, node = node, next(inner, None)
        if node is not None:
            scope, statement = outer if isinstance(outer, _FUNCTIONS) else scope, node
    if isinstance(statement, _FUNCTIONS):  # one that is written on one line
        return statement, statement.body[0]
    return scope, statement


def _statements_in(node: ast.AST) -> list[Any]:
    """Return the statements of the node's own blocks, of which a handler's is one."""
    children = [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
    return [each for child in children for each in ([child] if isinstance(child, ast.stmt) else _statements_in(child))]


def path_to(scope: ast.AST, target: ast.AST) -> list[Any]:
    """Return the nodes from the scope down to the target, both included."""
    if scope is target:
        return [scope]
    for child in ast.iter_child_nodes(scope):
        if getattr(child, "lineno", 0) <= target.lineno <= (getattr(child, "end_lineno", None) or target.lineno):  # type: ignore[attr-defined]
            path = path_to(child, target)
            if path:
                return [scope, *path]
    return []


def leaves(block: list[ast.stmt]) -> bool:
    """Whether a branch goes elsewhere than to the statement after it, and does not fail."""
    return branches.leaves(block) and not any(isinstance(node, ast.Raise) and branches.fails([node]) for node in block)


def skipped_by_leaving(scope: ast.AST, branch: ast.stmt) -> list[ast.stmt]:
    """Return the statements that do not run when an `if`, or a call that exits, leaves its block."""
    ways_out = {type(node) for node in ast.iter_child_nodes(branch)}
    stays_in_function = not ways_out.isdisjoint((ast.Break, ast.Continue))
    path = path_to(scope, branch)
    skipped: list[ast.stmt] = []
    for outer, inner in zip(path[-2::-1], path[::-1]):
        for _, block in ast.iter_fields(outer):
            if isinstance(block, list) and inner in block:
                skipped += block[block.index(inner) + 1 :]
        if isinstance(outer, ast.For) and ast.Continue not in ways_out and _varies(outer):
            skipped += outer.body
        if isinstance(outer, (ast.For, ast.While)) and stays_in_function:
            break
    return skipped


def _varies(loop: ast.For) -> bool:
    """Whether one round of a loop may launch what another did not."""
    said = [node for node in run_at_once(loop.body) if called(node) == "print"]
    printed = {part for call in said for part in ast.walk(call)}
    used = {node.id for node in run_at_once(loop.body) if isinstance(node, ast.Name) and node not in printed}
    return not used.isdisjoint(_values_in(loop.target))
