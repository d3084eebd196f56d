"""Remembers which tensors count as being on an accelerator. The mark is on the storage, so views share it."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any, Callable

#: The kind of device, such as "cuda", for each marked storage.
_marks: dict[Any, str] = {}
_next_sweep = 4096
#: Carries the mark of a tensor that has no storage, such as a sparse one.
_ATTRIBUTE = "_kernrepro_device"


def storage_of(tensor: Any) -> Any:
    """Return an identity that views share and that keeps no memory alive, or None if the tensor has no storage."""
    native = sys.modules["torch"]._C
    with native.DisableTorchFunction():
        while native._functorch.is_functorch_wrapped_tensor(tensor):  # as inside `torch.vmap`
            tensor = native._functorch.get_unwrapped(tensor)
        try:
            return _reference(tensor.untyped_storage())
        except (NotImplementedError, RuntimeError):
            return None


def _reference(storage: Any) -> Any:
    return _reference_class()(storage)


@functools.lru_cache(maxsize=None)
def _reference_class() -> Any:
    class Reference(importlib.import_module("torch.multiprocessing.reductions").StorageWeakRef):  # type: ignore[misc]
        __slots__ = ()

        def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
            """Do nothing at exit, when torch may be gone and its error would land in the log of the case."""
            if not is_finalizing():
                self._free_weak_ref(self.cdata)

    return Reference


def kind_of(tensor: Any) -> str:
    """Return the kind of accelerator that the tensor is on, or "" for the host."""
    storage = storage_of(tensor)
    return vars(tensor).get(_ATTRIBUTE, "") if storage is None else _marks.get(storage, "")


def place(tensor: Any, kind: str) -> None:
    storage = storage_of(tensor)
    if storage is None:
        vars(tensor)[_ATTRIBUTE] = kind
    else:
        _mark(storage, kind)


def kind_of_storage(storage: Any) -> str:
    return _marks.get(_reference(storage), "")


def place_storage(storage: Any, kind: str) -> None:
    _mark(_reference(storage), kind)


def _mark(reference: Any, kind: str) -> None:
    global _next_sweep
    _marks[reference] = kind
    if len(_marks) > _next_sweep:
        for each in list(_marks):
            if each.expired():
                _marks.pop(each, None)
        _next_sweep = max(4096, 2 * len(_marks))


def tensors_in(value: Any) -> list[Any]:
    """Return the tensors in a value, which may be nested in lists, tuples and dicts."""
    if isinstance(value, sys.modules["torch"].Tensor):
        return [value]
    if isinstance(value, (list, tuple, dict)):
        items = value.values() if isinstance(value, dict) else value
        return [tensor for item in items if not isinstance(item, (int, float)) for tensor in tensors_in(item)]
    return []


def kind_among(value: Any) -> str:
    """Return the kind of accelerator that some tensor in the value is on, or ""."""
    return next(filter(None, map(kind_of, tensors_in(value))), "") if _marks else ""
