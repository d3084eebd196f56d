"""Follows which tensors are unknown: those that a launch writes, and those computed from them."""

from __future__ import annotations

import re
import sys
from typing import Any

from ....case import giveup
from ...device import modes
from ...device import tensors as device_tensors
from ...device.placement import storage_of
from . import guesses, shapes_only, values

_READS = {"item", "tolist", "numpy", "__array__", "equal", "allclose", "is_nonzero", "__contains__"}
_CONVERSIONS = {"__bool__", "__int__", "__float__", "__index__", "__repr__", "__format__"}
_FROM_LAYOUT = {"new_empty", "new_zeros", "new_ones", "new_full"}
_FROM_SIZES = {"empty", "zeros", "ones", "rand", "randn", "arange", "new_empty", "new_zeros", "new_ones"}
_UPDATES = {"__setitem__", *(f"__i{name}__" for name in ("add", "sub", "mul", "div", "truediv", "and", "or", "xor"))}
_SELECTIONS = {"nonzero", "argwhere", "unique", "unique_consecutive", "masked_select", "bincount"}
_SIZES = {"numel", "nelement", "size", "shape"}
_ABOUT_VALUES = re.compile(r"^linalg\.|ZeroDivisionError|probability|index -?\d+ is out of bounds")

_unknown_storages: set[Any] = set()
#: Those among them whose size is unknown too.
_selections: set[Any] = set()
_all_unknown = False


def adapt(torch: Any) -> None:
    class FollowUnknowns(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            return _follow(function, args, kwargs or {})

    device_tensors.left_to_caller = True
    values.recognisers.append(_is_unknown)
    modes.enter(FollowUnknowns())


def tensors_in(value: Any) -> list[Any]:
    """Return the tensors in a value. Triton's descriptors and reinterpreted tensors count as what they wrap."""
    found = (leaf if _is_tensor(leaf) else _wrapped_by(leaf) for leaf in values.leaves(value))
    return [tensor for tensor in found if _is_tensor(tensor)]


def _wrapped_by(thing: Any) -> Any:
    """Return the tensor behind a descriptor, or behind any object with `data_ptr`, which Triton takes as a pointer."""
    held = getattr(thing, "__dict__", {}).values() if hasattr(type(thing), "data_ptr") else ()
    return next(filter(_is_tensor, [getattr(thing, "base", None), *held]), None)


def written(tensors: list[Any]) -> None:
    _unknown_storages.update(map(storage_of, tensors))


def written_anywhere() -> None:
    global _all_unknown
    _all_unknown = True


def forget_test() -> None:
    """Forget all but the unknown tensors that have outlived the test."""
    global _all_unknown
    _all_unknown = shapes_only.has_left_out = False
    for storages in (_unknown_storages, _selections):
        storages.difference_update([each for each in storages if each is None or each.expired()])


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_unknown(value: Any) -> bool:
    return _is_tensor(value) and (_all_unknown or (bool(_unknown_storages) and storage_of(value) in _unknown_storages))


def _follow(function: Any, args: Any, kwargs: Any) -> Any:
    name = getattr(function, "__name__", "")
    if name == "__get__":
        name = getattr(function.__self__, "__name__", "")
    # Autograd's own operations are out of this mode's sight, so any gradient may have come from a kernel.
    derived = values.holds_unknown((args, kwargs)) or (name == "grad" and bool(_unknown_storages))
    if derived and name == "_assert_async":
        return None
    asks_for_size = name in _SIZES or name in ("__len__", "unbind")
    if derived and (name in _READS or name in _CONVERSIONS or (asks_for_size and _holds_selection(args))):
        guesses.value_read()
    result, is_left_out = _on_processor(function, values.plain(args), values.plain(kwargs), derived)
    derived = derived or is_left_out
    if name in _FROM_SIZES and any(isinstance(size, values.Unknown) for size in values.leaves(args)):
        _selections.update(map(storage_of, tensors_in(result)))
    if "empty" in name:
        return shapes_only.cleared(result) if _is_tensor(result) and storage_of(result) is not None else result
    if not derived or name.endswith("_like") or name in _FROM_LAYOUT:
        return result
    outputs = _outputs(name, args, kwargs, result)
    written(outputs)
    if _selects(name, args) or _holds_selection(args):
        _selections.update(map(storage_of, outputs))
        if name in _SIZES:
            return values.mark_unknown(tuple(result) if isinstance(result, tuple) else result)
    outcome = values.presumed(name, reflected=not values.holds_unknown(args[:1]))
    if outcome is not None and result is not NotImplemented:
        result = result.fill_(outcome) if _is_tensor(result) else outcome
    return values.mark_unknown(result) if name in _READS else result


def _on_processor(function: Any, args: Any, kwargs: Any, derived: bool) -> tuple[Any, bool]:
    """Make the call. Return its result, and whether only the shapes of that are real."""
    name = getattr(function, "__name__", "")
    try:
        if not shapes_only.may_be_large(name, args):
            try:
                return function(*args, **kwargs), False
            except RuntimeError as error:  # a backward pass cannot be made a second time
                if name in ("backward", "grad") or not device_tensors.ONLY_ON_DEVICE.search(str(error)):
                    raise
        return shapes_only.call(function, args, kwargs, written)
    except (RuntimeError, IndexError) as error:
        reason = device_tensors.fault_if_only_on_device(error)
        if _holds_selection(args) or (derived and _ABOUT_VALUES.search(reason)):
            giveup.raise_error(f"the script needs values that no kernel computed: {reason}")
        raise


def _selects(name: str, args: Any) -> bool:
    """Whether the size of an operation's result depends on unknown values."""
    if name == "__getitem__":
        return any(_is_unknown(index) and str(index.dtype) == "torch.bool" for index in tensors_in(args[1:]))
    return name in _SELECTIONS or (name == "where" and len(args) == 1)


def _holds_selection(args: Any) -> bool:
    return bool(_selections) and any(storage_of(tensor) in _selections for tensor in tensors_in(args))


def _outputs(name: str, args: Any, kwargs: Any, result: Any) -> list[Any]:
    if name in _UPDATES or (name.endswith("_") and not name.endswith("__")):
        return tensors_in(args[:1])
    inputs = set(map(storage_of, tensors_in(args)))  # `known.view_as(unknown)` is still known
    return [tensor for tensor in tensors_in(result) if storage_of(tensor) not in inputs]
