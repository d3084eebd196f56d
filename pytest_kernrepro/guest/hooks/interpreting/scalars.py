"""Gives an interpreted kernel's numbers the methods that they have in a compiler, such as `.to()`.

The interpreter leaves float arguments and loop counters as Python's numbers.
"""

from __future__ import annotations

import ast
import importlib
from typing import Any

from ...case.patch import wrap


def adapt(interpreter: Any) -> None:
    class FloatArgument(float):
        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or name not in ("dtype", "type", "shape", *dir(language.tensor)):
                raise AttributeError(f"'float' object has no attribute {name!r}")
            values = importlib.import_module("numpy").array([self], "float32")
            return getattr(language.tensor(interpreter.TensorHandle(values, language.float32), language.float32), name)

    def convert(real: Any, argument: Any) -> Any:
        converted = real(argument)
        return FloatArgument(converted) if isinstance(converted, float) else converted

    language = interpreter.tl
    wrap(interpreter, "_implicit_cvt", convert, optional=True)
    transformer = getattr(interpreter, "ASTTransformer", None)
    if transformer and not hasattr(transformer, "visit_For"):
        transformer.visit_For = _visit_loop


def _visit_loop(transformer: Any, loop: ast.For) -> Any:
    """Assign a counter that needs methods to itself, since the interpreter makes a tensor of what is assigned."""
    owners = [node.value for part in loop.body for node in ast.walk(part) if isinstance(node, ast.Attribute)]
    counter = loop.target.id if isinstance(loop.target, ast.Name) else ""
    if counter and "static_range" not in ast.dump(loop.iter) and any(_is_made_of(each, counter) for each in owners):
        assignment = ast.Assign([ast.Name(counter, ast.Store())], ast.Name(counter, ast.Load()))
        loop.body.insert(0, ast.fix_missing_locations(ast.copy_location(assignment, loop)))
    return transformer.generic_visit(loop)


def _is_made_of(value: ast.AST, name: str) -> bool:
    """Whether an expression is the name, or arithmetic on it."""
    if isinstance(value, ast.BinOp):
        return _is_made_of(value.left, name) or _is_made_of(value.right, name)
    return isinstance(value, ast.Name) and value.id == name
