"""What a rewritten script calls. With known values, each of these does exactly what Python would."""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable, Iterable

from . import ledger
from .ledger import Script
from .unknown import derive, doubt, each, holds_unknown, is_unknown, plain

__all__ = ["NAME", "Script", "call", "choose", "join", "negate", "repeat", "want"]

#: The built-in name by which a rewritten script finds this module.
NAME = "__kernrepro__"

_CONVERSIONS = {"bool", "int", "float", "abs", "round", "min", "max", "set", "sorted"}
_EXITS = {"exit", "_exit", "SystemExit"}
_ABOUT_LAYOUT = {"shape", "ndim", "size", "isscalar", "empty_like", "zeros_like", "ones_like"}
#: Of torch and NumPy. They compare shapes and types too, and that part stands.
_COMPARISONS = {"assert_close", "assert_allclose", "assert_equal", "assert_array_equal", "assert_array_almost_equal"}

_looping: set[str] = set()


def want(value: Any, outcome: bool) -> Any:
    """A test, of which one outcome lets the script go on."""
    if not is_unknown(value):
        return value
    bool(value)  # an array of several elements is no test, whatever it holds
    ledger.check_passed_over()
    return outcome


def repeat(value: Any, loop: str) -> Any:
    """The test of a `while`: an unknown one goes round once."""
    if not is_unknown(value):
        _looping.discard(loop)
        return value
    _looping.symmetric_difference_update([loop])
    return loop in _looping


def negate(value: Any) -> Any:
    return doubt(not value) if is_unknown(value) else not value


def join(left: Any, right: Callable[[], Any], decisive: bool) -> Any:
    """`left and right()` when `decisive` is False, else `or`. A known operand that decides, decides."""
    if not is_unknown(left):
        return left if bool(left) == decisive else right()
    other = right()
    if not is_unknown(other) and bool(other) == decisive:
        return other
    return left if bool(left) == decisive else doubt(other)


def choose(test: Any, yes: Any, no: Any) -> Any:
    """`yes if test else no`, between constants."""
    chosen = yes if test else no
    return doubt(chosen) if is_unknown(test) else chosen


def call(function: Any) -> Any:
    """The function to call in its place: itself, unless it would lose track of an unknown value or fail on one."""
    if function is all or function is any:
        return functools.partial(_fold, function is any)
    if function is len:
        return _length
    name = _name_of(function)
    handler = _handler(function, name)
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


def _handler(function: Any, name: str) -> Callable[..., Any] | None:
    package = _package_of(function)
    if NAME in getattr(getattr(function, "__code__", None), "co_names", ()):
        return None  # the script's own, and rewritten
    if name.lstrip("_").startswith("assert"):
        return _compare_layouts if name in _COMPARISONS and package in ("torch", "numpy") else _pass_over
    if name in _EXITS and package in ("builtins", "sys", "posix", "_sitebuiltins"):
        return _exit_cleanly
    if name in ("item", "tolist", "device_get") or (package == "builtins" and name in _CONVERSIONS):
        return derive
    if package == "math":
        return _calculate
    return derive if package == "numpy" and name not in _ABOUT_LAYOUT else None


def _fold(decisive: bool, values: Iterable[Any]) -> Any:
    unknown = []
    for value in values:
        if is_unknown(value):
            unknown.append(bool(value))
        elif bool(value) == decisive:
            return decisive
    return doubt((decisive in unknown) == decisive) if unknown else not decisive


def _length(value: Any) -> Any:
    length = len(value)
    if not is_unknown(value):
        return length
    # The length of a set depends on the values, and so may a tensor's.
    return doubt(length) if isinstance(value, set) else getattr(value, "shape", [length])[0]


def _calculate(name: str, function: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return derive(name, function, *args, **kwargs)
    except ValueError:  # the logarithm of a placeholder
        return doubt(0.0)


def _exit_cleanly(name: str, function: Any, *args: Any) -> Any:
    ledger.check_passed_over()
    return function(0)


def _pass_over(name: str, function: Any, *args: Any, **kwargs: Any) -> Any:
    ledger.check_passed_over()
    try:
        return function(*args, **kwargs)
    except AssertionError:
        return None


def _compare_layouts(name: str, function: Any, *args: Any, **kwargs: Any) -> Any:
    ledger.check_passed_over()
    for key in kwargs.keys() & {"actual", "expected", "desired"}:
        kwargs[key] = each(_zeros, plain(kwargs[key]))
    return function(*each(_zeros, plain(args[:2])), *args[2:], **kwargs)


def _zeros(like: Any) -> Any:
    if hasattr(like, "new_zeros"):
        return sys.modules["torch"].zeros_like(like)
    if hasattr(like, "dtype") and hasattr(like, "shape"):
        return sys.modules["numpy"].zeros(like.shape, like.dtype)
    return type(like)(0) if isinstance(like, (int, float, complex)) else like
