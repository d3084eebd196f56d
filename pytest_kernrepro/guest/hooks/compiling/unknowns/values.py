"""Stands in for the values that a kernel would have computed, and for whatever derives from them.

They hold placeholders, so a script can go on calculating and printing. A comparison with one gives the answer that
a correct kernel usually gets (things are equal, errors are small), and that answer is unknown in its turn.
"""

from __future__ import annotations

import functools
import operator
import sys
from typing import Any, Callable, Iterator

from . import guesses

_AGREE = {"eq", "equal", "allclose", "isclose", "array_equal", "array_equiv", "isfinite"}
_DISAGREE = {"ne", "not_equal", "isnan", "isinf"}
_BELOW = {"lt", "le", "less", "less_equal"}
_ABOVE = {"gt", "ge", "greater", "greater_equal"}

#: For each array library in use, a function that tells whether a value is an unknown array of that library.
recognisers: list[Callable[[Any], bool]] = []


class Unknown:
    """Marks an unknown number, collection or NumPy array."""

    def placeholder(self) -> Any:
        raise NotImplementedError


def presumed(function: str, *, reflected: bool = False) -> bool | None:
    """Return a comparison's presumed outcome, or None. It is `reflected` if its first operand is the known one."""
    name = function.strip("_")
    if name in _AGREE | _DISAGREE:
        return name in _AGREE
    if name in _BELOW | _ABOVE:
        return (name in _BELOW) != reflected
    return None


def is_unknown(value: Any) -> bool:
    return isinstance(value, Unknown) or any(recognise(value) for recognise in recognisers)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple, dict)) and not isinstance(value, Unknown):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def holds_unknown(value: Any) -> bool:
    return any(map(is_unknown, leaves(value)))


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """Apply `change` to the leaves of plain lists, tuples and dicts."""
    if type(value) in (list, tuple):
        return type(value)(map_leaves(change, item) for item in value)
    if type(value) is dict:
        return {key: map_leaves(change, item) for key, item in value.items()}
    return change(value)


def plain(value: Any) -> Any:
    """Return the value with ordinary placeholders, for code that looks at types."""
    return map_leaves(lambda leaf: leaf.placeholder() if isinstance(leaf, Unknown) else leaf, value)


def mark_unknown(value: Any) -> Any:
    kind = type(value)
    if kind in _NUMBERS:
        return _NUMBERS[kind](value)
    if kind in (list, set):
        return (_List if kind is list else _Set)(map(mark_unknown, value))
    if kind is tuple:
        return tuple(map(mark_unknown, value))
    numpy = sys.modules.get("numpy")
    if numpy and (kind is numpy.ndarray or isinstance(value, numpy.generic)):
        return numpy.asarray(value).view(_array_class(numpy))
    return value


def derive(name: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a pure function of Python or NumPy, some of whose arguments are unknown."""
    guesses.value_read()
    try:
        result = function(*plain(args), **plain(kwargs))
    except (ZeroDivisionError, OverflowError):
        result = 0.0  # a placeholder's doing
    outcome = presumed(name, reflected=not holds_unknown(args[:1]))
    if outcome is not None:
        result = (result | True if outcome else result & False) if hasattr(result, "dtype") else outcome
    return mark_unknown(result)


class _Number(Unknown):
    __array_priority__ = 100  # NumPy's numbers then leave an operation to ours


class _Float(_Number, float):
    def placeholder(self) -> float:
        return float.__float__(self)


class _Int(_Number, int):
    def placeholder(self) -> int:
        return int.__int__(self)


class _Count(_Int):
    """A sum of unknown checks."""


class _Bool(_Number, int):
    def placeholder(self) -> bool:
        return int.__bool__(self)

    def __repr__(self) -> str:
        return repr(self.placeholder())


class _Collection(Unknown):
    def __eq__(self, other: Any) -> Any:
        return _Bool(True)

    def __ne__(self, other: Any) -> Any:
        return _Bool(False)


class _List(_Collection, list):  # type: ignore[type-arg]
    def placeholder(self) -> Any:
        return plain(list(self))


class _Set(_Collection, set):  # type: ignore[type-arg]
    def placeholder(self) -> Any:
        return set(self)


_NUMBERS: dict[type, Any] = {float: _Float, int: _Int, bool: _Bool}


def _operator(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if not all(isinstance(one, (int, float)) or type(one).__module__ == "numpy" for one in operands):
            return NotImplemented
        result = derive(name, getattr(operator, f"__{name}__"), *(operands[::-1] if reflected else operands))
        return _tally(name, operands[-1], result) if isinstance(operands[0], (_Bool, _Count)) else result

    return method


def _tally(name: str, other: Any, result: Any) -> Any:
    """Count unknown checks as presumed in `ok &= ...` or `failures += ...`, so that they hide no known one."""
    if name in ("and", "or") and other is (name == "or"):
        return plain(result)
    if name != "add" or type(other) not in (bool, int, _Bool, _Count):
        return result
    return plain(result) if type(other) is bool or (type(other) is int and other) else _Count(result)


for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert"):
    setattr(_Number, f"__{_name}__", _operator(_name))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    setattr(_Number, f"__{_name}__", _operator(_name))
    setattr(_Number, f"__r{_name}__", _operator(_name, reflected=True))


@functools.lru_cache(maxsize=None)
def _array_class(numpy: Any) -> type:
    class Array(Unknown, numpy.ndarray):  # type: ignore[misc]
        def placeholder(self) -> Any:
            array = self.view(numpy.ndarray)
            return array if array.ndim else array[()]

        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
            if "out" in kwargs:
                kwargs["out"] = tuple(numpy.asarray(out) for out in kwargs["out"])
            with numpy.errstate(all="ignore"):
                return derive(ufunc.__name__, getattr(ufunc, method), *inputs, **kwargs)

        def __getitem__(self, index: Any) -> Any:
            return mark_unknown(self.view(numpy.ndarray)[index])

        def __repr__(self) -> str:
            return repr(self.placeholder())

        def __str__(self) -> str:
            return str(self.placeholder())

    return Array
