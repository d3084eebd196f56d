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
from typing import Any

from ..case import cuda_sites, giveup, imports
from ..case.check_syntax import called
from ..common.files import text
from ..wire import RedirectSettings

_device = ""
_needed = False
_torch: Any = None
_cuda: Any = types.ModuleType("torch.cuda")


def install(settings: RedirectSettings) -> None:
    global _device, _needed
    _device = settings["device"]
    folder = os.path.dirname(sys.argv[0])
    sources = map(text, glob.glob(os.path.join(glob.escape(folder), "**", "*.py"), recursive=True))
    _needed = settings["always"] or any("cuda" in words for words in (*sources, *sys.argv[1:]))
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
    rewritten: ast.Module = ast.fix_missing_locations(_Rewriter(tree).visit(tree))
    return rewritten


class _Rewriter(ast.NodeTransformer):
    def __init__(self, tree: ast.Module) -> None:
        self._kinds: dict[ast.AST, list[str]] = {}
        for kind, node in cuda_sites.find(tree):
            self._kinds.setdefault(node, []).insert(0, kind)

    def visit(self, node: ast.AST) -> Any:
        edited = self.generic_visit(node)
        for kind in self._kinds.get(node, ()):
            edited = _redirected(kind, edited)
        return edited


def _redirected(kind: str, node: Any) -> Any:
    if kind == cuda_sites.DEVICE:
        return _call(_where, node, node)
    if kind in (cuda_sites.MOVE, cuda_sites.TO):
        helper = _to if kind == cuda_sites.TO else _move
        return _call(helper, node, node.func.value, *node.args, keywords=node.keywords) if called(node) else node
    if kind == cuda_sites.MODULE:
        return _call(_torch_cuda, node)
    if kind == cuda_sites.IS_CUDA:
        return _call(_is_cuda, node, node.value)
    if kind == cuda_sites.ASSERTED_TYPE:
        node.left = _call(_kind, node.left, node.left)
        return node
    statements = [node]  # an import, after which each name is given to the redirected module's part
    for name, path in cuda_sites.bound_names(node):
        value: ast.expr = _call(_torch_cuda, node)
        for attribute in path:
            value = ast.Attribute(value, attribute, ast.Load())
        statements.append(ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), node))
    return statements


def _call(helper: Any, place: ast.AST, *args: ast.expr, keywords: list[ast.keyword] | None = None) -> ast.Call:
    name = ast.copy_location(ast.Name(f"__kernrepro{helper.__name__}__", ast.Load()), place)
    return ast.copy_location(ast.Call(name, list(args), keywords or []), place)


# The rewritten script calls the functions below. torch.compile traces through them, so they stay plain.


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
