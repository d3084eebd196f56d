"""Makes the edits that change a function together with its callers."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_kernrepro.files.parsers import parse_quietly
from pytest_kernrepro.tools.narrow.reduce.syntax import IMPORTS, blocks, reads, render, undefined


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


def launch_alone(source: str, launch: Mapping[str, Any], device: str) -> str | None:
    """Return a script of one kernel, what it refers to, and the launch that the `lastlaunch` hook noted."""
    tree = parse_quietly(source)
    kernel = next((each for each in _functions(tree) if each.name == launch["kernel"]), None)
    if kernel is None:
        return None
    kernel.decorator_list = kernel.decorator_list[-1:]  # what a tuner or a heuristic chose is in the launch
    values = {**{name: name for name in launch["tensors"]}, **launch["values"]}
    arguments = []
    for name in launch["parameters"]:
        if name not in launch["tensors"]:
            break
        arguments.append(values.pop(name))
    arguments += [f"{name}={value}" for name, value in values.items()]
    lines = [f"device = os.environ.get('KERNREPRO_DEVICE', {device!r})"]
    for name, (shape, dtype) in launch["tensors"].items():
        lines.append(f"{name} = torch.zeros({shape}, dtype={dtype}, device=device)")
    lines.append(f"{kernel.name}[{tuple(launch['grid'])}]({', '.join(arguments)})")
    ending = parse_quietly("\n".join(lines)).body
    switches = (each for each in tree.body if ast.unparse(each).startswith("os.environ"))
    kept = {kernel, *switches, *(each for each in tree.body if isinstance(each, IMPORTS))}
    everything = tree.body if kernel in tree.body else [*tree.body, kernel]
    while True:
        script = ast.Module([*(each for each in everything if each in kept), *ending], [])
        missing = undefined(render(script))
        needed = {each for each in everything if missing & _bound_by(each)} - kept
        if not needed:
            break
        kept |= needed
    place = sum(isinstance(each, ast.ImportFrom) and each.module == "__future__" for each in script.body)
    script.body[place:place] = [ast.Import([ast.alias(name)]) for name in ("os", "torch") if name in missing]
    return render(script)


def _bound_by(statement: ast.stmt) -> set[str]:
    targets = [*getattr(statement, "targets", ()), getattr(statement, "target", None)]
    return {getattr(statement, "name", ""), *(each.id for each in targets if isinstance(each, ast.Name))}
