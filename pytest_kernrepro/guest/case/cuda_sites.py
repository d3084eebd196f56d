"""Lists the places where a script names "cuda". `redirect` edits them in the tree, and `report` in the text."""

from __future__ import annotations

import ast
from typing import Any, Iterator

from .check_syntax import called

DEVICE = "device"  # an expression that is used as a device, or `**options` that may hold one
MOVE = "move"  # the call `x.cuda(...)`
TO = "to"  # the call `x.to(...)`, whose first argument or `device` may be a device
MODULE = "module"  # the attribute `torch.cuda`
IS_CUDA = "is_cuda"  # the attribute `x.is_cuda`
ASSERTED_TYPE = "asserted type"  # `x.type == "cuda"` in an `assert`; an `if` on it still tells the devices apart
IMPORT = "import"  # a statement that binds a name to `torch.cuda`, or to a part of it

_KEYWORDS = ("device", "device_type", "map_location", "device_map", None)  # None is `**options`
#: Calls whose first argument is a device.
_CALLS = ("device", "autocast", "set_default_device", "Generator", "GradScaler")


def find(tree: ast.Module) -> list[tuple[str, Any]]:
    """Return the kind and the node of each place. A node's place as a `DEVICE` comes before any other that it has."""
    imported = (alias for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names)
    torch_names = {"torch", *(alias.asname for alias in imported if alias.name == "torch" and alias.asname)}
    return [site for node in _outside_kernels(tree) for site in _sites_at(node, torch_names)]


def bound_names(node: ast.Import | ast.ImportFrom) -> list[tuple[str, list[str]]]:
    """Return the names that an import binds within `torch.cuda`, each with its path below that module."""
    if isinstance(node, ast.Import):
        bound = [(alias.asname, alias.name) for alias in node.names if alias.asname]
    else:
        bound = [(alias.asname or alias.name, f"{node.module}.{alias.name}") for alias in node.names if not node.level]
    return [(name, path.split(".")[2:]) for name, path in bound if f"{path}.".startswith("torch.cuda.") and name != "*"]


def _outside_kernels(tree: ast.AST) -> Iterator[Any]:
    """Yield the nodes, parents first, but for those of kernels and of `case` patterns, which may hold no call."""
    waiting: list[Any] = [tree]
    while waiting:
        node = waiting.pop()
        decorators = node.decorator_list if isinstance(node, ast.FunctionDef) else []
        if any(getattr(each, "attr", "") == "jit" for each in decorators):
            continue
        yield node
        waiting += node.body if type(node).__name__ == "match_case" else ast.iter_child_nodes(node)


def _sites_at(node: Any, torch_names: set[str]) -> Iterator[tuple[str, Any]]:
    if isinstance(node, ast.Call):
        name, first = called(node), next(iter(node.args), None)
        if name in ("cuda", "to") and isinstance(node.func, ast.Attribute):
            is_dtype = getattr(first, "attr", "") == "dtype" or _is_attribute_of(first, torch_names)
            if name == "cuda" or not is_dtype or len(node.args) > 1 or node.keywords:
                yield (MOVE if name == "cuda" else TO), node
            return
        yield from ((DEVICE, keyword.value) for keyword in node.keywords if keyword.arg in _KEYWORDS)
        if name in _CALLS and first and not isinstance(first, ast.Starred):
            yield DEVICE, first
    elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
        if node.attr == "is_cuda" or (node.attr == "cuda" and _is_attribute_of(node, torch_names)):
            yield (MODULE if node.attr == "cuda" else IS_CUDA), node
    elif isinstance(node, ast.Assert):
        yield from ((ASSERTED_TYPE, test) for test in ast.walk(node.test) if _compares_type_with_cuda(test))
    elif isinstance(node, (ast.Import, ast.ImportFrom)) and bound_names(node):
        yield IMPORT, node


def _compares_type_with_cuda(test: ast.AST) -> bool:
    if not (isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq)):
        return False
    return getattr(test.left, "attr", "") == "type" and getattr(test.comparators[0], "value", None) == "cuda"


def _is_attribute_of(node: ast.AST | None, names: set[str]) -> bool:
    return isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in names
