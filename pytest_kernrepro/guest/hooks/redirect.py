"""A hook that sends a script's "cuda" to a device that torch knows by another name, such as `npu`.

It rewrites the script's syntax tree where a device is *used*, and patches nothing in torch. So libraries,
torch.compile and the code under test see the vendor's device, and `backend == "cuda"` keeps its meaning.
"""

from __future__ import annotations

import ast
import builtins
import glob
import os
import sys
import types
from typing import Any, Mapping

from ..case import giveup, imports
from ..common.installed import text

_KEYWORDS = ("device", "device_type", "map_location", "device_map", None)  # None is `**options`
#: Calls whose first argument is a device.
_CALLS = ("device", "autocast", "set_default_device", "Generator", "GradScaler")

_device = ""
_needed = False
_torch: Any = None
_cuda: Any = types.ModuleType("torch.cuda")


def install(settings: Mapping[str, Any]) -> None:
    global _device, _needed
    _device = settings["device"]
    folder = os.path.dirname(sys.argv[0])
    sources = map(text, glob.glob(os.path.join(glob.escape(folder), "**", "*.py"), recursive=True))
    _needed = any("cuda" in words for words in (*sources, *sys.argv[1:]))
    imports.after("torch", _bind)
    if _needed:
        for helper in (_where, _move, _to, _is_cuda, _kind, _torch_cuda):
            setattr(builtins, f"__kernrepro{helper.__name__}__", helper)
        imports.compile_siblings(folder, compile_script)


def compile_script(source: str, filename: str) -> types.CodeType:
    return compile(rewrite(ast.parse(source, filename), source), filename, "exec", dont_inherit=True)


def rewrite(tree: ast.Module, source: str) -> ast.Module:
    if not _needed or not ("torch" in source or "cuda" in source or "device" in source):
        return tree
    imported = (alias for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names)
    names = {"torch", *(alias.asname for alias in imported if alias.name == "torch" and alias.asname)}
    rewritten: ast.Module = ast.fix_missing_locations(_Rewriter(names).visit(tree))
    return rewritten


class _Rewriter(ast.NodeTransformer):
    def __init__(self, torch_names: set[str]) -> None:
        self._torch_names = torch_names

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if any(getattr(decorator, "attr", "") == "jit" for decorator in node.decorator_list):
            return node  # a kernel
        return self.generic_visit(node)

    def visit_match_case(self, node: Any) -> Any:
        node.body = self.generic_visit(ast.Module(node.body, [])).body  # type: ignore[attr-defined]
        return node  # a pattern may hold no call

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        called = getattr(node.func, "attr", getattr(node.func, "id", ""))
        if called == "to" and len(node.args) == 1 and not node.keywords and self._is_dtype(node.args[0]):
            return node
        if called in ("cuda", "to") and isinstance(node.func, ast.Attribute):
            return _call(_to if called == "to" else _move, node, node.func.value, *node.args, keywords=node.keywords)
        for keyword in node.keywords:
            if keyword.arg in _KEYWORDS:
                keyword.value = _call(_where, keyword.value, keyword.value)
        if called in _CALLS and node.args and not isinstance(node.args[0], ast.Starred):
            node.args[0] = _call(_where, node.args[0], node.args[0])
        return node

    def _is_dtype(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Attribute) and (
            node.attr == "dtype" or getattr(node.value, "id", "") in self._torch_names
        )

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        if node.attr == "cuda" and getattr(node.value, "id", "") in self._torch_names:
            return _call(_torch_cuda, node)
        return _call(_is_cuda, node, node.value) if node.attr == "is_cuda" else node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        """`assert x.device.type == "cuda"` holds, but an `if` on it still tells the devices apart."""
        self.generic_visit(node)
        for test in ast.walk(node.test):
            if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
                left, right = test.left, test.comparators[0]
                if getattr(left, "attr", "") == "type" and getattr(right, "value", None) == "cuda":
                    test.left = _call(_kind, left, left)
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        path = [] if node.level else (node.module or "").split(".")
        return [node, *self._rebind(node, [(a.asname or a.name, [*path, a.name]) for a in node.names if a.name != "*"])]

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        return [node, *self._rebind(node, [(a.asname, a.name.split(".")) for a in node.names if a.asname])]

    def _rebind(self, place: ast.stmt, bound: list[tuple[str, list[str]]]) -> list[ast.stmt]:
        """After `from torch.cuda import synchronize`, give the name to the redirected one."""
        statements: list[ast.stmt] = []
        for name, path in bound:
            if path[:2] == ["torch", "cuda"]:
                value: ast.expr = _call(_torch_cuda, place)
                for attribute in path[2:]:
                    value = ast.Attribute(value, attribute, ast.Load())
                statements.append(ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), place))
        return statements


def _call(helper: Any, place: ast.AST, *args: ast.expr, keywords: list[ast.keyword] | None = None) -> ast.Call:
    name = ast.copy_location(ast.Name(f"__kernrepro{helper.__name__}__", ast.Load()), place)
    return ast.copy_location(ast.Call(name, list(args), keywords or []), place)


# What the rewritten script calls. torch.compile traces through these, so they stay plain.


def _names_cuda(value: Any) -> bool:
    return isinstance(value, str) and (value == "cuda" or value.startswith("cuda:"))


def _where(value: Any) -> Any:
    if _names_cuda(value):
        return _device + value[4:]
    if isinstance(value, dict) and "device" in value:
        return {**value, "device": _where(value["device"])}
    return value


def _move(thing: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not _torch or not isinstance(thing, (_torch.Tensor, _torch.nn.Module)):
        return thing.cuda(*args, **kwargs)
    device = args[0] if args else kwargs.pop("device", None)
    index = device if device is None or isinstance(device, (int, str)) else device.index
    return _to(thing, f"cuda:{index}" if isinstance(index, int) else index or "cuda", **kwargs)


def _to(thing: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not _torch or not (_names_cuda(kwargs.get("device")) or (args and _names_cuda(args[0]))):
        return thing.to(*args, **kwargs)
    return thing.to(*[_where(arg) for arg in args], **_where(kwargs))


def _is_cuda(thing: Any) -> Any:
    return thing.device.type == _device if _torch and isinstance(thing, _torch.Tensor) else thing.is_cuda


def _kind(kind: Any) -> Any:
    return "cuda" if kind == _device else kind


def _torch_cuda() -> Any:
    return _cuda


def _bind(torch: Any) -> None:
    global _torch
    _torch = torch
    _cuda.__getattr__ = _look_up


def _look_up(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    own = getattr(_torch, _device)
    if hasattr(own, name):
        return getattr(own, name)
    if name == "get_device_capability":  # any answer would be made up, and the script might skip its work by it
        giveup.cannot_run(f"torch.cuda's {name} has no meaning on this device")
    return getattr(_torch.cuda, name)
