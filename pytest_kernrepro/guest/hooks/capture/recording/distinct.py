"""Decides whether a launch differs from the earlier ones in more than the values of its tensors."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Container, Hashable, Mapping

from ....case.launches import Launch
from ..data import NotSaved

#: A step count, a seed or a learning rate would otherwise make every step of a job distinct.
MOST_SETS_OF_NUMBERS = 4


class Seen:
    def __init__(self) -> None:
        self._numbers: dict[Hashable, set[Hashable]] = {}

    def is_new(self, launch: Launch) -> bool:
        """Return whether to record the launch. Raise `NotSaved` for one that is new, but past the limit."""
        given = {name: value for name, value in launch.given().items() if not (name == "grid" and callable(value))}
        return self.is_new_call(launch.kernel.fn, given, given.keys() - _variables_of(launch.kernel.fn))

    def is_new_call(self, kernel: Hashable, given: Mapping[Any, Any], constants: Container[Any]) -> bool:
        """Do the same for a kernel's arguments. Any change in one of the `constants` makes another launch."""
        numbers: list[str] = []
        addresses: list[int] = []

        def form(value: Any, is_constant: bool) -> Hashable:
            if hasattr(value, "data_ptr") and not isinstance(value, type):
                address = value.data_ptr()
                addresses.append(address)
                layout = (tuple(value.shape), value.stride()) if hasattr(value, "shape") else ()
                return str(value.dtype), layout, address % 16, addresses.index(address)
            if isinstance(value, (tuple, list)):
                return tuple(form(each, is_constant) for each in value)
            if dataclasses.is_dataclass(type(value)):  # such as a tensor descriptor
                return form([getattr(value, each.name) for each in dataclasses.fields(value)], True)
            if type(value) in (int, float) and not is_constant:
                numbers.append(repr(value))
                # Triton compiles another kernel for an integer that is 1, or a multiple of 16.
                return (value == 1, value % 16 == 0) if type(value) is int else "float"
            return repr(value)

        forms = tuple((name, form(given[name], name in constants)) for name in sorted(given))
        known = self._numbers.setdefault((kernel, forms), set())
        if tuple(numbers) in known:
            return False
        if len(known) == MOST_SETS_OF_NUMBERS:
            raise NotSaved(f"it differs only in numbers from {MOST_SETS_OF_NUMBERS} launches that were recorded")
        known.add(tuple(numbers))
        return True


@functools.lru_cache(maxsize=None)
def _variables_of(function: Any) -> frozenset[str]:
    """Return the parameters that are not constexprs."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return frozenset(name for name in names if "constexpr" not in str(function.__annotations__.get(name)))
