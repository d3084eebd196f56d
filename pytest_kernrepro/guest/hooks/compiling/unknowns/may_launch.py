"""Tells from source and from the objects that its names stand for whether a call may launch a kernel."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import linecache
import sys
import sysconfig
import warnings
from types import CodeType, FunctionType, ModuleType
from typing import Any, Iterable, Iterator, Mapping

#: The packages that carry values and run tests. None of them chooses a launch on a script's behalf.
_FRAMEWORKS = {"torch", "numpy", "scipy", "triton", "jax", "jaxlib", "pytest", "_pytest", "pluggy", "builtins"}
_LAUNCHING_METHODS = {"apply", "forward", "backward", "warmup", "compile"}
_GUEST = __name__.partition(".")[0]
_DEEPEST = 5
_UNRESOLVED = object()


@functools.lru_cache(maxsize=None)
def is_framework(module: str) -> bool:
    """Whether a module is ours, the standard library's, or of one of the packages that only carry values."""
    package = module.partition(".")[0]
    if package in _FRAMEWORKS or package == _GUEST:
        return True
    if package == "__main__" or package not in sys.modules:
        return False
    path = getattr(sys.modules[package], "__file__", None)
    if path is None:
        return package in sys.builtin_module_names
    return bool(path.startswith(sysconfig.get_path("stdlib")) and "-packages" not in path)


@functools.lru_cache(maxsize=256)
def tree_of(filename: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            lines = linecache.getlines(filename)
            return ast.parse("".join(lines)) if lines else None
    except (SyntaxError, ValueError):
        return None


def run_at_once(nodes: Iterable[ast.AST]) -> Iterator[Any]:
    """Yield the nodes and all within them, but for the bodies of the functions that they only define."""
    for node in nodes:
        yield node
        if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            yield from run_at_once(ast.iter_child_nodes(node))


def launches_in(nodes: Iterable[ast.AST], names: Mapping[str, Any], seen: tuple[CodeType, ...] = ()) -> list[ast.Call]:
    """Return the calls that may launch a kernel. What JAX computes only to be printed does not count."""
    calls = [node for node in run_at_once(nodes) if isinstance(node, ast.Call)]
    printed = {part for call in calls if getattr(call.func, "id", "") == "print" for part in ast.walk(call)}
    return [call for call in calls if _may_launch(call.func, names, seen, call in printed)]


def _may_launch(callee: Any, names: Mapping[str, Any], seen: tuple[CodeType, ...], is_printed: bool) -> bool:
    if not isinstance(callee, (ast.Name, ast.Attribute)) or getattr(callee, "attr", "") in _LAUNCHING_METHODS:
        return True
    function = _resolve(callee, names)
    if function is _UNRESOLVED:  # a variable that is not set yet, or a method of one
        return isinstance(callee, ast.Name)
    module = str(getattr(function, "__module__", None) or type(function).__module__)
    if module.startswith(("jax.", "jaxlib.", "torch._ops")):
        return not is_printed
    if isinstance(function, type) or (is_framework(module) and not isinstance(function, ModuleType)):
        return False
    if not isinstance(function, FunctionType):
        return True
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None)
    if code in seen:
        return False
    definition = _definition_of(code) if code and len(seen) < _DEEPEST else None
    if code is None or definition is None:
        return True
    return bool(launches_in(definition.body, function.__globals__, (*seen, code)))


def _resolve(node: ast.expr, names: Mapping[str, Any]) -> Any:
    """Return the object that a dotted name stands for. This runs no property and imports nothing."""
    if isinstance(node, ast.Name):
        return names[node.id] if node.id in names else getattr(builtins, node.id, _UNRESOLVED)
    owner = _resolve(node.value, names) if isinstance(node, ast.Attribute) else _UNRESOLVED
    if owner is _UNRESOLVED or not isinstance(node, ast.Attribute):
        return _UNRESOLVED
    if isinstance(owner, ModuleType):
        # A module of a library may make its attributes on demand, and then the module stands for them.
        return vars(owner).get(node.attr, _UNRESOLVED if is_framework(owner.__name__) else owner)
    if not isinstance(owner, type) and is_framework(type(owner).__module__):
        return _UNRESOLVED
    found = inspect.getattr_static(owner, node.attr, _UNRESOLVED)
    if found is _UNRESOLVED and not isinstance(owner, type):
        return vars(owner).get("_modules", {}).get(node.attr, found) if hasattr(owner, "__dict__") else found
    return getattr(found, "__func__", found)


def _definition_of(code: CodeType) -> ast.FunctionDef | None:
    tree = tree_of(code.co_filename)
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            if first == code.co_firstlineno:
                return node
    return None
