"""Writes the lines that make a launch's tensors, with the layout, alignment and sharing that they had."""

from __future__ import annotations

import math
from collections.abc import Mapping

from pytest_kernrepro.corpus.from_launch.layout import as_tuple
from pytest_kernrepro.guest.common.launch_record import LaunchRecord, Storage, View

_LARGE = 1 << 30
#: Cuts a tensor from a larger one, as torch never allocates at such an address.
MISALIGNED = '''def {name}(tensor, by):
    """Return a copy whose address is `by` bytes past a multiple of 16."""
    data = tensor.flatten().view(torch.uint8)
    return torch.cat([data.new_zeros(by), data])[by:].view(tensor.dtype).view(tensor.shape)'''


def tensor_lines(record: LaunchRecord, contents: Mapping[int, str], misaligned: str) -> list[str]:
    """`contents` replace zeros. `misaligned` is the name that the script has for that function."""
    lines = []
    for index, storage in enumerate(record["storages"]):
        views = [view for view in record["views"] if view["storage"] == index and view["name"] != storage["name"]]
        is_sparse = index not in contents and _is_mostly_unused(storage, record, index)
        made = _made(storage, contents.get(index), "empty" if is_sparse else "zeros")
        if storage["misalignment"]:
            made = f"{misaligned}({made}, by={storage['misalignment']})"
        lines.append(f"{storage['name']} = {made}")
        lines += [f"{view['name']} = {_cut(view, storage)}{'.zero_()' * is_sparse}" for view in views]
    return lines


def _is_mostly_unused(storage: Storage, record: LaunchRecord, index: int) -> bool:
    """Return whether the launch sees little of a large storage, such as a model's flat buffer of parameters.

    Its size still matters to some compilers, and memory that is never written costs nothing on the host.
    """
    used = sum(math.prod(view["shape"]) * view["item_size"] for view in record["views"] if view["storage"] == index)
    return storage["bytes"] >= max(_LARGE, 4 * used)


def _made(storage: Storage, content: str | None, make: str) -> str:
    if content is not None:
        return content + {"device": ".to(DEVICE)", "pinned": ".pin_memory()", "host": ""}[storage["place"]]
    place = {"device": ", device=DEVICE", "pinned": ", pin_memory=True", "host": ""}[storage["place"]]
    shape = ", ".join(map(str, storage["shape"])) or "()"
    return f"torch.{make}({shape}, dtype=torch.{storage['dtype']}{place})"


def _cut(view: View, storage: Storage) -> str:
    flat = storage["name"] + ("" if len(storage["shape"]) == 1 else ".flatten()")
    shape, start = view["shape"], view["offset"]
    if view["dtype"] != storage["dtype"]:  # the storage is then described as bytes
        whole = storage["bytes"] - storage["bytes"] % view["item_size"]
        flat += (f"[:{whole}]" if whole != storage["bytes"] else "") + f".view(torch.{view['dtype']})"
    if view["strides"] != [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]:
        return flat + (f"[{start}:]" if start else "") + f".as_strided({as_tuple(shape)}, {as_tuple(view['strides'])})"
    if math.prod(shape) != storage["bytes"] // view["item_size"]:
        flat += f"[{start or ''}:{start + math.prod(shape)}]"
    return flat if len(shape) == 1 else f"{flat}.view({', '.join(map(str, shape)) or '()'})"
