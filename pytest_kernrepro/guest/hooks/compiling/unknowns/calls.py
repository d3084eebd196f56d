"""Stands in for the functions that would lose track of an unknown value, or fail on one."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any, Callable, Iterable

from ....case.check_syntax import EQUALITY_ASSERTIONS, EXITS, LAYOUT
from .. import compile_state
from . import guesses, torch_values
from .values import derive, holds_unknown, is_unknown, map_leaves, mark_unknown, plain

#: The built-in name by which a rewritten script finds this module.
NAME = "__kernrepro__"

_CONVERSIONS = {"bool", "int", "float", "abs", "round", "min", "max", "set", "sorted"}
_ABOUT_LAYOUT = {*LAYOUT, "size", "isscalar", "empty_like", "zeros_like", "ones_like"}
_SIZINGS = {"next_power_of_2", "cdiv"}

#: How many tests of comprehensions have been known, and how many unknown.
_filter_counts = [0, 0]
#: What unknown tests chose, by identity.
_chosen: dict[int, Any] = {}


def count_filter(value: Any) -> Any:
    _filter_counts[is_unknown(value)] += 1
    return value


def filter_counts() -> list[int]:
    return list(_filter_counts)


def filtered(before: list[int], result: Any) -> Any:
    """Return what a comprehension kept, marked as unknown if unknown tests alone chose it."""
    if _filter_counts[0] > before[0] or _filter_counts[1] == before[1]:
        return result
    result = mark_unknown(result)
    return _chosen.setdefault(id(result), result)


def call(function: Any) -> Any:
    """Return the function, or a stand-in if it would lose track of an unknown value or fail on one."""
    if function is all or function is any:
        return functools.partial(_any_or_all, function is any)
    if function is len:
        return _length
    if function is sum:
        return lambda *args, **kwargs: filtered(filter_counts(), sum(*args, **kwargs))
    if function is os._exit:
        return _exit_at_once
    name = _name_of(function)
    handler = _stand_in_for(function, name)
    if handler is None:
        return function

    def guarded(*args: Any, **kwargs: Any) -> Any:
        if function in (min, max) and len(args) == 1 and hasattr(args[0], "__next__"):
            args = (list(args[0]),)
        if holds_unknown((getattr(function, "__self__", None), args, kwargs)):
            return handler(name, function, *args, **kwargs)
        return function(*args, **kwargs)

    return guarded


def _name_of(function: Any) -> str:
    if type(function).__name__ == "Quitter":
        return "exit"
    name = getattr(function, "__name__", "")
    return name if isinstance(name, str) else ""


def _package_of(function: Any) -> str:
    return str(getattr(function, "__module__", None) or type(function).__module__).partition(".")[0]


def _stand_in_for(function: Any, name: str) -> Callable[..., Any] | None:
    package = _package_of(function)
    if NAME in getattr(getattr(function, "__code__", None), "co_names", ()):
        return None  # the script's own, and rewritten
    if name.lstrip("_").startswith("assert"):
        return _compare_layouts if name in EQUALITY_ASSERTIONS and package in ("torch", "numpy") else _ignore_assertion
    if name in EXITS and package in ("builtins", "sys", "_sitebuiltins"):
        return _exit_cleanly
    if (package, name) == ("torch", "_check"):
        return lambda *args, **kwargs: compile_state.check_skipped()
    if function is range:
        return _nonempty_range
    if name == "from_numpy":
        return _share_memory
    if name in ("item", "tolist", "device_get", *_SIZINGS):
        return derive
    if package in ("math", "statistics") or (package == "builtins" and name in _CONVERSIONS):
        return _calculate
    return derive if package == "numpy" and name not in _ABOUT_LAYOUT else None


def _any_or_all(decisive: bool, values: Iterable[Any]) -> Any:
    unknown = []
    for value in values:
        if is_unknown(value):
            unknown.append(bool(value))
        elif bool(value) == decisive:
            return decisive
    return mark_unknown((decisive in unknown) == decisive) if unknown else not decisive


def _length(value: Any) -> Any:
    length = len(value)
    if not is_unknown(value):
        return length
    # The length of a set depends on the values, and so may a tensor's or a comprehension's.
    depends_on_values = isinstance(value, set) or id(value) in _chosen
    return mark_unknown(length) if depends_on_values else getattr(value, "shape", [length])[0]


def _calculate(name: str, function: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return derive(name, function, *args, **kwargs)
    except ValueError:  # the logarithm of a placeholder, or `int` of a quotient of two
        return mark_unknown(0 if function in (int, round) else 0.0)


def _nonempty_range(name: str, function: Any, *args: Any) -> range:
    guesses.value_read()
    steps = range(*plain(args))
    return steps or range(steps.start, steps.start + 1)


def _share_memory(name: str, function: Any, array: Any) -> Any:
    tensor = function(plain(array))
    torch_values.written(torch_values.tensors_in(tensor))
    return tensor


def _exit_at_once(status: Any) -> None:
    if is_unknown(status):
        compile_state.check_skipped()
        status = 0
    if not status:
        compile_state.refuse_clean_exit()
    else:
        compile_state.exits_badly(status)
    os._exit(status)


def _exit_cleanly(name: str, function: Any, *args: Any) -> Any:
    compile_state.check_skipped()
    return function(0)


def _ignore_assertion(name: str, function: Any, *args: Any, **kwargs: Any) -> Any:
    compile_state.check_skipped()
    try:
        return function(*args, **kwargs)
    except AssertionError:
        return None


def _compare_layouts(name: str, function: Any, *args: Any, **kwargs: Any) -> Any:
    compile_state.check_skipped()
    for key in kwargs.keys() & {"actual", "expected", "desired"}:
        kwargs[key] = map_leaves(_zeros, plain(kwargs[key]))
    return function(*map_leaves(_zeros, plain(args[:2])), *args[2:], **kwargs)


def _zeros(like: Any) -> Any:
    if hasattr(like, "new_zeros"):
        return sys.modules["torch"].zeros_like(like)
    if hasattr(like, "dtype") and hasattr(like, "shape"):
        return sys.modules["numpy"].zeros(like.shape, like.dtype)
    return type(like)(0) if isinstance(like, (int, float, complex)) else like
