"""Describes the memory of a launch: its storages, and the tensors that view them. It reads no data."""

from __future__ import annotations

import importlib
from typing import Any, NamedTuple

from ....common.launch_record import Storage, View
from .closure import Closure
from .kernels import CannotStandAlone
from .values import spell

_ALIGNMENT = 16


class _Block(NamedTuple):
    storage: Any  # None for a stand-in that has no memory
    bytes: int
    address: int
    device: str
    is_pinned: bool


class Memory:
    """Collects the tensors of one launch, and gives each a variable."""

    def __init__(self, closure: Closure) -> None:
        self._closure = closure
        self._blocks: list[_Block] = []
        self.views: list[View] = []

    @property
    def live_storages(self) -> list[Any]:
        return [block.storage for block in self._blocks]

    @property
    def device(self) -> str:
        kinds = [block.device for block in self._blocks if block.device]
        if kinds:
            return next((kind for kind in kinds if kind != "cpu"), "cpu")
        accelerator = getattr(importlib.import_module("torch"), "accelerator", None)
        return str(accelerator and accelerator.current_accelerator() or "cuda")

    def add(self, parameter: str, value: Any) -> str:
        """Return an expression for something that has an address and a dtype."""
        torch = importlib.import_module("torch")
        if isinstance(value, torch.Tensor):
            return self._view(parameter, self._index_of(value), value, value.storage_offset())
        if type(value).__name__ == "MockTensor":
            self._blocks.append(_Block(None, value.dtype.itemsize, 0, "", False))
            return self._view(parameter, len(self._blocks) - 1, torch.empty(1, dtype=value.dtype, device="meta"), 0)
        # A wrapper, as from `triton.reinterpret`, may give a tensor's memory another dtype or another start.
        for base in getattr(value, "__dict__", {}).values():
            if isinstance(base, torch.Tensor):
                storage = base.untyped_storage()
                distance = value.data_ptr() - storage.data_ptr()
                if 0 <= distance <= storage.nbytes() and distance % base.element_size() == 0:
                    name = self._view(parameter, self._index_of(base), base, distance // base.element_size())
                    if value.dtype is base.dtype:
                        return name
                    return f"triton.reinterpret({name}, {spell(value.dtype, self._closure)})"
        raise CannotStandAlone(f"an object of the class {type(value).__name__} points to memory that is not torch's")

    def _index_of(self, tensor: Any) -> int:
        storage, device = tensor.untyped_storage(), tensor.device.type
        address, size = storage.data_ptr(), storage.nbytes()
        for index, block in enumerate(self._blocks):
            if address and (block.address, block.bytes) == (address, size):
                return index
        self._blocks.append(_Block(storage, size, address, device, device == "cpu" and tensor.is_pinned()))
        return len(self._blocks) - 1

    def _view(self, parameter: str, index: int, like: Any, offset: int) -> str:
        shape, strides = list(like.shape), list(like.stride())
        dtype = str(like.dtype).rpartition(".")[2]
        size = like.element_size()
        if _extent(shape, strides) + offset > self._blocks[index].bytes // size:
            # A wrapper that starts further on, or a storage that was freed. The kernel gets only the address.
            shape, strides = [max(self._blocks[index].bytes // size - offset, 0)], [1]
        view = View(name="", storage=index, dtype=dtype, shape=shape, item_size=size, strides=strides, offset=offset)
        for known in self.views:
            if {**known, "name": ""} == view:
                return known["name"]
        view["name"] = self._new_name(parameter)
        self.views.append(view)
        return view["name"]

    def _new_name(self, wanted: str) -> str:
        return self._closure.free_name(wanted, object())[0]

    def storages(self) -> list[Storage]:
        """Describe each storage as the tensor that covers it, or else as a flat one."""
        torch, device, described = importlib.import_module("torch"), self.device, []
        for index, block in enumerate(self._blocks):
            views = [view for view in self.views if view["storage"] == index]
            sizes = {view["dtype"]: view["item_size"] for view in views}
            whole = next((view for view in views if _is_whole(view, block.bytes / sizes[view["dtype"]])), None)
            if whole and len(sizes) == 1:
                name, dtype, shape = whole["name"], whole["dtype"], whole["shape"]
            else:
                dtype = views[0]["dtype"] if len(sizes) == 1 and block.bytes % min(sizes.values()) == 0 else "uint8"
                name = self._new_name("_".join([*(view["name"] for view in views[:3]), "storage"]))
                shape = [block.bytes // getattr(torch, dtype).itemsize]
            on_host = block.device == "cpu" and device != "cpu"
            described.append(
                Storage(
                    name=name,
                    dtype=dtype,
                    shape=shape,
                    bytes=block.bytes,
                    misalignment=block.address % _ALIGNMENT,
                    place="pinned" if block.is_pinned else "host" if on_host else "device",
                )
            )
        return described


def _extent(shape: list[int], strides: list[int]) -> int:
    """Return how many elements lie between a tensor's first and its last, both included."""
    return 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides))


def _is_whole(view: View, elements: float) -> bool:
    """Return whether a view is contiguous and covers a storage of so many elements."""
    step = 1
    for size, stride in reversed(list(zip(view["shape"], view["strides"]))):
        if size > 1 and stride != step and elements:
            return False
        step *= size
    return step == elements and not view["offset"]
