"""Follows which tensors are unknown: those that a launch writes, and those computed from them."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from . import unknown
from .target import Target

_READS = {"item", "tolist", "numpy", "__array__", "equal", "allclose", "is_nonzero", "__contains__"}
_FROM_LAYOUT = {"new_empty", "new_zeros", "new_ones", "new_full"}
_UPDATES = {"__setitem__", *(f"__i{name}__" for name in ("add", "sub", "mul", "div", "truediv", "and", "or", "xor"))}
#: Larger blocks come from the kernel already zeroed, and are better left untouched.
_CLEARED_BYTES = 64 << 20

_storages: set[Any] = set()
_everything = False


def adapt(target: Target, torch: Any) -> None:
    class Following(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            return _follow(function, args, kwargs or {})

    unknown.recognisers.append(_is_unknown)
    Following().__enter__()


def tensors_in(value: Any) -> list[Any]:
    """Triton's descriptors and reinterpreted tensors count as the tensor that they wrap."""
    found = (leaf if _is_tensor(leaf) else getattr(leaf, "base", None) for leaf in unknown.leaves(value))
    return [tensor for tensor in found if _is_tensor(tensor)]


def written(tensors: list[Any]) -> None:
    _storages.update(map(_storage, tensors))


def written_anywhere() -> None:
    global _everything
    _everything = True


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _storage(tensor: Any) -> Any:
    """An identity that views share, and that keeps no memory alive."""
    reductions = importlib.import_module("torch.multiprocessing.reductions")
    with sys.modules["torch"]._C.DisableTorchFunction():
        try:
            return reductions.StorageWeakRef(tensor.untyped_storage())
        except (NotImplementedError, RuntimeError):  # sparse tensors have none
            return None


def _is_unknown(value: Any) -> bool:
    return _is_tensor(value) and (_everything or (bool(_storages) and _storage(value) in _storages))


def _follow(function: Any, args: Any, kwargs: Any) -> Any:
    name = getattr(function, "__name__", "")
    if name == "__get__":
        name = getattr(function.__self__, "__name__", "")
    if "empty" in name:
        return _cleared(function(*unknown.plain(args), **unknown.plain(kwargs)))
    # Autograd works out of this mode's sight, so any gradient may have come from a kernel.
    derived = unknown.holds_unknown((args, kwargs)) or (name == "grad" and bool(_storages))
    if not derived:
        return function(*args, **kwargs)
    result = function(*unknown.plain(args), **unknown.plain(kwargs))
    if name.endswith("_like") or name in _FROM_LAYOUT:
        return result
    written(_outputs(name, args, kwargs, result))
    outcome = unknown.presumed(name, reflected=not unknown.holds_unknown(args[:1]))
    if outcome is not None and result is not NotImplemented:
        result = result.fill_(outcome) if _is_tensor(result) else outcome
    return unknown.doubt(result) if name in _READS else result


def _outputs(name: str, args: Any, kwargs: Any, result: Any) -> list[Any]:
    if name in _UPDATES or (name.endswith("_") and not name.endswith("__")):
        return tensors_in(args[:1])
    inputs = set(map(_storage, tensors_in(args)))  # `known.view_as(unknown)` is still known
    return [tensor for tensor in tensors_in(result) if _storage(tensor) not in inputs]


def _cleared(tensor: Any) -> Any:
    """Placeholders are zeros, so that a run does not depend on what memory held before."""
    if _is_tensor(tensor) and _storage(tensor) is not None and tensor.untyped_storage().nbytes() <= _CLEARED_BYTES:
        tensor.untyped_storage().fill_(0)
    return tensor
