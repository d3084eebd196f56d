"""Makes the edits that change a function together with its callers."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from pytest_kernrepro.files.parsers import parse_quietly
from pytest_kernrepro.tools.narrow.reduce.syntax import blocks, reads


def callee(node: ast.AST | None) -> str:
    """Return the name in `name(...)` or `name[grid](...)`, or ""."""
    if not isinstance(node, ast.Call):
        return ""
    return str(getattr(node.func.value if isinstance(node.func, ast.Subscript) else node.func, "id", ""))


def _functions(tree: ast.AST) -> list[ast.FunctionDef]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and not node.args.posonlyargs]


def _calls(tree: ast.AST, function: ast.FunctionDef) -> list[ast.Call]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call) and callee(node) == function.name]


def _unused(function: ast.FunctionDef) -> list[ast.arg]:
    named = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
    return [each for each in function.args.args if each.arg not in named]


def with_unused_parameters(tree: ast.Module) -> list[ast.FunctionDef]:
    return [each for each in _functions(tree) if _unused(each) and _calls(tree, each)]


def drop_parameters(tree: ast.Module, function: ast.FunctionDef) -> None:
    signature = function.args
    for parameter in _unused(function):
        place = signature.args.index(parameter)
        if (from_end := len(signature.args) - place) <= len(signature.defaults):
            del signature.defaults[-from_end]
        del signature.args[place]
        for call in _calls(tree, function):
            del call.args[place : place + 1]
            call.keywords = [each for each in call.keywords if each.arg != parameter.arg]


def called_once(tree: ast.Module) -> Iterator[tuple[ast.FunctionDef, ast.stmt]]:
    """Yield plain functions whose only use is a statement of its own, and that return at their end if at all."""
    used = reads(tree)
    for function in _functions(tree):
        leaving = [each for each in ast.walk(function) if isinstance(each, ast.Return | ast.Yield | ast.YieldFrom)]
        if function.decorator_list or used.count(function.name) != 1 or leaving not in ([], function.body[-1:]):
            continue
        for statement in ast.walk(tree):
            if isinstance(statement, ast.Expr | ast.Assign | ast.Return) and callee(statement.value) == function.name:
                yield function, statement


def inline(tree: ast.Module, function: ast.FunctionDef, statement: Any) -> None:
    names = [each.arg for each in function.args.args]
    given = dict(zip(reversed(names), reversed(function.args.defaults), strict=False))
    given.update(zip(names, statement.value.args, strict=False))
    given.update({each.arg: each.value for each in statement.value.keywords if each.arg})
    texts = {name: ast.unparse(value) for name, value in given.items()}
    bindings = "\n".join(f"{name} = {text}" for name, text in texts.items() if text != name)
    body = parse_quietly(bindings).body + function.body
    if isinstance(last := body[-1], ast.Return):
        statement.value = last.value or ast.Constant(None)
        body[-1] = statement
    for _, block in list(blocks(tree)):
        block[:] = [new for old in block if old is not function for new in (body if old is statement else [old])]
