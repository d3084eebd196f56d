"""Writes a live value as an expression that gives an equal value of the same type."""

from __future__ import annotations

import dataclasses
import inspect
import json
import math
import os
import sys
from typing import Any, Callable, Protocol

from ....common import secrets
from .kernels import CannotStandAlone, is_kernel
from .public import public_name


class Names(Protocol):
    """Lists what spelling needs from the module that is being written."""

    def module(self, path: str) -> str: ...
    def published(self, path: str, name: str) -> str: ...
    def assign(self, wanted: str, expression: str) -> str: ...
    def define(self, value: Any) -> str: ...


def is_constexpr(value: Any) -> bool:
    return isinstance(value, sys.modules["triton.language"].constexpr)


def _no_tensor(tensor: Any) -> str:
    raise CannotStandAlone("that is a tensor which the launch does not pass")


def spell(value: Any, names: Names, tensor: Callable[[Any], str] = _no_tensor) -> str:
    """Return the source of a value. `tensor` returns that of anything with an address."""

    def inner(item: Any) -> str:
        return spell(item, names, tensor)

    kind, language = type(value), sys.modules["triton.language"]
    if isinstance(value, type):
        return _by_name(value, names)
    if hasattr(kind, "placeholder"):  # compile mode's stand-in for a value that no kernel computed
        return inner(value.placeholder())
    if hasattr(kind, "__members__") and getattr(value, "name", None) in kind.__members__:
        return f"{inner(kind)}.{value.name}"
    if value is None or isinstance(value, (int, float, str, bytes)):
        return _literal(value)
    if is_constexpr(value):
        return f"{names.module('triton.language')}.constexpr({inner(value.value)})"
    if isinstance(value, language.dtype):
        return _dtype(value, names)
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return f"{inner(kind)}({', '.join(f'{field}={inner(item)}' for field, item in zip(kind._fields, value))})"
    if isinstance(value, tuple) or kind is getattr(language, "tuple", None):
        return f"({', '.join(map(inner, value))}{',' * (len(value) == 1)})"
    if isinstance(value, list):
        return f"[{', '.join(map(inner, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inner(key)}: {inner(item)}" for key, item in value.items()) + "}"
    if hasattr(value, "data_ptr"):
        return tensor(value)
    if dataclasses.is_dataclass(kind):  # such as a tensor descriptor, or one of Gluon's layouts
        fields = [(each, getattr(value, each.name)) for each in dataclasses.fields(value) if each.init]
        given = [f"{each.name}={inner(item)}" for each, item in fields if not _is_same(item, each.default)]
        return f"{inner(kind)}({', '.join(given)})"
    return _by_name(value, names)


def _is_same(value: Any, default: Any) -> bool:
    return type(value) is type(default) and bool(value == default)


def _literal(value: Any) -> str:
    if value is None or isinstance(value, (bool, bytes)):
        return repr(value)
    if isinstance(value, int):
        return int.__repr__(value)
    if isinstance(value, float):
        return float.__repr__(value) if math.isfinite(value) else f'float("{float.__repr__(value)}")'
    text = secrets.redact(value, os.environ)  # Only this process knows the secrets that the job has set for itself.
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else str.__repr__(text)


def _dtype(dtype: Any, names: Names) -> str:
    language, alias = sys.modules["triton.language"], names.module("triton.language")
    if dtype.is_ptr():
        return f"{alias}.pointer_type({_dtype(dtype.element_ty, names)})"
    for name, other in vars(language).items():
        if type(other) is type(dtype) and other.name == dtype.name:
            return f"{alias}.{name}"
    raise CannotStandAlone(f"the type {dtype} has no name in Triton")


def _by_name(value: Any, names: Names) -> str:
    public = public_name(value)
    if public:
        return names.published(*public)
    if isinstance(value, type) and hasattr(value, "_fields") and not _has_methods(value):
        defaults = list(value._field_defaults.values())  # type: ignore[attr-defined]
        given = f"{_literal(value.__name__)}, {spell(list(value._fields), names)}"
        given += f", defaults={spell(defaults, names)}" if defaults else ""
        return names.assign(value.__name__, f"{names.module('collections')}.namedtuple({given})")
    if is_kernel(value) or inspect.isfunction(value) or isinstance(value, type):
        return names.define(value)
    raise CannotStandAlone(f"an object of the class {type(value).__name__} cannot be written as source")


def _has_methods(named_tuple: type) -> bool:
    members = (member for name, member in vars(named_tuple).items() if not name.startswith("_"))
    return any(callable(member) or isinstance(member, property) for member in members)
