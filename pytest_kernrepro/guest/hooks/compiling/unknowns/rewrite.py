"""Compiles a script, and the modules beside it, so that their tests and calls go through `checks`.

Line numbers stay as they are. Triton and PyPTO read their kernels from the file, so they see no change.
"""

from __future__ import annotations

import ast
import builtins
import os
from types import CodeType
from typing import Any

from ....case import imports
from ....case.check_syntax import called
from ... import redirect
from .. import compile_state
from . import branches, calls, checks, guesses

#: A rewritten script finds the functions of these modules under one built-in name. Dynamo needs it to be callable.
HELPERS = type("Helpers", (), {**vars(compile_state), **vars(calls), **vars(checks)})


def compile_script(source: str, filename: str) -> CodeType:
    setattr(builtins, calls.NAME, HELPERS)
    # A script that calls `pytest.main` on itself is then imported by us, and not by pytest's own rewriter.
    os.environ["PYTEST_ADDOPTS"] = f"{os.environ.get('PYTEST_ADDOPTS', '')} --assert=plain"
    imports.compile_siblings(os.path.dirname(os.path.realpath(filename)), compile_module)
    tree = _rewrite(source, filename)
    start = next((index for index, node in enumerate(tree.body) if not _must_come_first(node)), None)
    if start is not None:
        whole = ast.With([ast.withitem(_call_helper("Script", at=tree.body[start]), None)], tree.body[start:])
        tree.body[start:] = [ast.copy_location(whole, tree.body[start])]
    return _compile(tree, filename)


def compile_module(source: str, filename: str) -> CodeType:
    return _compile(_rewrite(source, filename), filename)


def _rewrite(source: str, filename: str) -> Any:
    guesses.script_files.add(filename)
    tree = redirect.rewrite(ast.parse(source, filename), source)
    return _Rewriter(branches.outcomes(tree)).visit(tree)


def _compile(tree: ast.Module, filename: str) -> CodeType:
    return compile(ast.fix_missing_locations(tree), filename, "exec", dont_inherit=True)


def _must_come_first(node: ast.stmt) -> bool:
    if isinstance(node, ast.ImportFrom):
        return node.module == "__future__"
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _call_helper(name: str, *args: ast.expr, at: ast.AST) -> ast.expr:
    function = ast.Attribute(ast.Name(calls.NAME, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(function, list(args), []), at)


def _steering(test: ast.expr, written: ast.expr) -> ast.expr:
    return _call_helper("branch_test", test, *_start_of(written), at=written)


def _start_of(node: ast.expr) -> list[ast.expr]:
    return [ast.Constant(node.lineno), ast.Constant(node.col_offset)]


def _can_be_deferred(node: ast.expr) -> bool:
    """Whether an expression means the same inside a lambda."""
    bound = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)
    return not any(isinstance(part, bound) or called(part) in ("super", "locals") for part in ast.walk(node))


def _is_flag(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, bool)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, outcomes: dict[ast.If, bool]) -> None:
        self._outcomes = outcomes
        self._in_class_body = False
        self._ways_out: set[ast.If] = set()

    def _place(self, node: ast.stmt) -> ast.expr:
        return ast.Constant(f"{id(self)}:{node.lineno}")

    def visit(self, node: ast.AST) -> Any:
        outer = self._in_class_body
        if isinstance(node, (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)):
            self._in_class_body = isinstance(node, ast.ClassDef)
        visited = super().visit(node)
        self._in_class_body = outer
        return visited

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return node  # an annotation may be kept as text

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return self._test(node, True)

    def visit_If(self, node: ast.If) -> ast.AST:
        written = node.test
        if node in self._outcomes and node not in self._ways_out:
            self._test(node, self._outcomes[node])
        else:
            self._guess(node)
        node.test = _steering(node.test, written)
        return node

    def _guess(self, node: ast.If) -> None:
        self.generic_visit(node)
        helper = "loop_exit_test" if node in self._ways_out else "guess"
        node.test = _call_helper(helper, node.test, self._place(node), at=node.test)
        for each in (*node.body, *node.orelse):
            if isinstance(each, (ast.Assign, ast.Return)) and each.value and _is_flag(each.value):
                each.value = _call_helper("flag", each.value, self._place(node), at=each.value)

    def visit_While(self, node: ast.While) -> ast.AST:
        self._ways_out.update(branches.ways_out(node))
        self.generic_visit(node)
        if not isinstance(node.test, ast.Constant):
            node.test = _call_helper("while_test", node.test, self._place(node), at=node.test)
        return node

    def visit_With(self, node: ast.With | ast.Try) -> ast.AST:
        count = branches.must_fail(node)
        miss = "expected_failure_perhaps_missed" if branches.fails_by_status(node) else "expected_failure_missed"
        self.generic_visit(node)
        if count:
            for index, name in ((count, miss), (0, "await_failure")):
                call = _call_helper(name, self._place(node), at=node)
                node.body.insert(index, ast.copy_location(ast.Expr(call), node))
        return node

    visit_Try = visit_With

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        name, right = type(node.ops[0]).__name__, node.comparators[0]
        if len(node.ops) > 1 or name not in checks.COMPARISONS or (name.startswith("Is") and not _is_flag(right)):
            return node
        return _call_helper("compare", ast.Constant(name), node.left, right, at=node)

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.ifs = [_call_helper("count_filter", test, at=test) for test in node.ifs]
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        self.generic_visit(node)
        if not any(part.ifs for part in node.generators):
            return node
        return _call_helper("filtered", _call_helper("filter_counts", at=node), node, at=node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        written = node.test
        self.generic_visit(node)
        if isinstance(node.body, ast.Constant) and isinstance(node.orelse, ast.Constant):
            return _call_helper("choose", node.test, node.body, node.orelse, *_start_of(written), at=node)
        node.test = _steering(node.test, written)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _call_helper("negate", node.operand, at=node) if isinstance(node.op, ast.Not) else node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        deferrable = not self._in_class_body and _can_be_deferred(node)
        self.generic_visit(node)
        if not deferrable:
            return node
        joined = node.values[0]
        for value in node.values[1:]:
            later = ast.Lambda(ast.arguments([], [], None, [], [], None, []), value)
            joined = _call_helper("join", joined, later, ast.Constant(isinstance(node.op, ast.Or)), at=node)
        return joined

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if called(node) != "super":  # which Dynamo knows by its place in the bytecode
            node.func = _call_helper("call", node.func, at=node.func)
        return node

    def _test(self, node: ast.Assert | ast.If, outcome: bool) -> ast.AST:
        test, node.test = node.test, ast.Constant(None)
        self.generic_visit(node)
        node.test = self._assume(test, outcome)
        return node

    def _assume(self, test: ast.expr, outcome: bool) -> ast.expr:
        """Assume the outcome of each operand apart, so that `values_agree and "op" in ir` still tests the IR."""
        if isinstance(test, ast.BoolOp):
            test.values = [self._assume(value, outcome) for value in test.values]
        elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            test.operand = self._assume(test.operand, not outcome)
        else:
            return _call_helper("assume", self.visit(test), ast.Constant(outcome), at=test)
        return test
