"""A hook that sends a script's "cuda" to the stack's own device.

It rewrites the script's syntax tree where a device is *used*, and patches nothing in torch. So
libraries, torch.compile and the code under test see the truth, and `backend == "cuda"` keeps its meaning.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib.machinery
import os
import sys
import time
import types
from typing import Any, Mapping

from . import imports

_KEYWORDS = ("device", "device_type", "map_location", "device_map")
#: Calls that take a device without naming it.
_CALLS = ("to", "to_empty", "device", "autocast", "set_default_device", "Generator", "GradScaler", "load")

_device = "cpu"
_torch: Any = None
_cuda: Any = types.ModuleType("torch.cuda")


def install(settings: Mapping[str, Any]) -> None:
    global _device
    _device = settings["device"]
    for helper in (_where, _move, _is_cuda, _kind, _torch_cuda):
        setattr(builtins, f"__kernrepro{helper.__name__}__", helper)
    imports.after("torch", _bind)
    sys.meta_path.insert(0, _Siblings(os.getcwd()))


def compile_script(source: str, filename: str) -> types.CodeType:
    return compile(rewrite(ast.parse(source, filename), source), filename, "exec", dont_inherit=True)


def rewrite(tree: ast.Module, source: str) -> ast.Module:
    if not any("cuda" in text for text in (source, *sys.argv[1:])):
        return tree
    imported = (alias for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names)
    names = {"torch", *(alias.asname for alias in imported if alias.name == "torch" and alias.asname)}
    rewritten: ast.Module = ast.fix_missing_locations(_Rewriter(names).visit(tree))
    return rewritten


class _Rewriter(ast.NodeTransformer):
    def __init__(self, torch_names: set[str]) -> None:
        self._torch_names = torch_names

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        called = getattr(node.func, "attr", getattr(node.func, "id", ""))
        for keyword in node.keywords:
            if keyword.arg in _KEYWORDS or keyword.arg is None:
                keyword.value = _call(_where, keyword.value, keyword.value)
        if called in _CALLS:
            node.args = [arg if isinstance(arg, ast.Starred) else _call(_where, arg, arg) for arg in node.args]
        if called == "cuda" and isinstance(node.func, ast.Attribute):
            return _call(_move, node, node.func.value, *node.args, keywords=node.keywords)
        return node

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
        path = (node.module or "").split(".")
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


class _Siblings:
    """Gives the modules that travel with the script the same treatment."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if not os.path.isfile(os.path.join(self._folder, *name.split(".")) + ".py"):
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is None or not spec.origin or not spec.origin.endswith(".py"):
            return None
        spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> types.CodeType:
        return compile_script(self.get_source(fullname) or "", self.path)


# What the rewritten script calls. torch.compile traces these five, so they stay plain.


def _where(value: Any) -> Any:
    if isinstance(value, str):
        if value == "cuda" or value.startswith("cuda:"):
            return "cpu" if _device == "cpu" else _device + value[4:]
    elif type(value) is dict and "device" in value:
        return {**value, "device": _where(value["device"])}
    return value


def _move(thing: Any, device: Any = None, *args: Any, **kwargs: Any) -> Any:
    if not hasattr(thing, "to"):
        return thing.cuda(*args, **kwargs) if device is None else thing.cuda(device, *args, **kwargs)
    if device is None or isinstance(device, int):
        device = _where(f"cuda:{device}") if device else _device
    if _device == "cpu" and isinstance(thing, _torch.Tensor):
        # `x.cuda()` of a host tensor is a copy, and scripts keep `x` as their reference.
        kwargs["copy"] = True
    return thing.to(_where(device), **kwargs)


def _is_cuda(thing: Any) -> Any:
    return thing.device.type == _device if _torch and isinstance(thing, _torch.Tensor) else thing.is_cuda


def _kind(kind: Any) -> Any:
    return "cuda" if kind == _device else kind


def _torch_cuda() -> Any:
    return _cuda


def _bind(torch: Any) -> None:
    global _torch
    _torch = torch
    if _device == "cpu":
        vars(_cuda).update(_stand_ins(torch))
    _cuda.__getattr__ = _look_up


def _look_up(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    if _device != "cpu" and hasattr(getattr(_torch, _device), name):
        return getattr(getattr(_torch, _device), name)
    if _device == "cpu" and name.endswith("Tensor"):
        return getattr(_torch, name)
    if name in ("get_device_capability", "get_device_properties"):  # any answer would be made up
        print(f"torch.cuda.{name} has no meaning on the device {_device!r}", file=sys.stderr)
        raise SystemExit(77)
    return getattr(_torch.cuda, name)


def _stand_ins(torch: Any) -> dict[str, Any]:
    """The parts of torch.cuda that have a meaning on a processor."""

    def always(value: Any) -> Any:
        return lambda *args, **kwargs: value

    def autocast(enabled: bool = True, dtype: Any = torch.float16, **kwargs: Any) -> Any:
        return torch.autocast("cpu", enabled=enabled, dtype=dtype, **kwargs)

    amp: Any = types.ModuleType("torch.cuda.amp")
    amp.autocast, amp.__getattr__ = autocast, lambda name: getattr(torch.cuda.amp, name)
    return {
        **dict.fromkeys(("synchronize", "set_device", "empty_cache", "init", "reset_peak_memory_stats"), always(None)),
        **dict.fromkeys(("is_available", "is_bf16_supported"), always(True)),
        **dict.fromkeys(("device", "stream"), always(contextlib.nullcontext())),
        **dict.fromkeys(("Stream", "current_stream", "default_stream", "Event"), _Moment),
        **dict.fromkeys(("manual_seed", "manual_seed_all"), torch.manual_seed),
        "device_count": always(1),
        "current_device": always("cpu"),
        "get_device_name": always("cpu"),
        "amp": amp,
    }


class _Moment:
    """A stream or an event of a device that is never behind."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.record()

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: _Moment) -> float:
        return (end._time - self._time) * 1000

    def query(self) -> bool:
        return True

    def synchronize(self, *other: Any) -> None:
        pass

    wait = wait_stream = wait_event = synchronize
