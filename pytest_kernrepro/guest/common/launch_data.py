"""Defines the files that hold a launch's data. Each is the gzipped bytes of one storage, so loading runs no code."""

from __future__ import annotations

import zlib
from typing import Any, Literal

from .carried import CAPTURED
from .launch_record import LaunchRecord, View

#: Which of a launch's storages keep their values. "indices" are the small integer ones, such as lengths and offsets.
Step = Literal["none", "indices", "all"]
STEPS: tuple[Step, ...] = "none", "indices", "all"

MIB = 1 << 20
#: The most that one launch's files may take. A recording adds its tolerances, and a script may travel with 64 MiB.
MOST_PACKED = 48 * MIB
#: The most memory that is read for one launch. Zeros pack to almost nothing, so this is the larger limit.
MOST_READ = 256 * MIB
_MOST_INDICES = MIB

#: What follows a name in the files for the values before a launch, for those after it, and for how far they may be off.
BEFORE, EXPECTED, TOLERANCE = CAPTURED, f".expected{CAPTURED}", f".tolerance{CAPTURED}"
#: The kinds of record that `--kernel` leaves. All but the first hold only a `kernel` and `why`.
RECORDED, NOT_RECORDED, NOT_CHOSEN, RECORDING_ENDED = "recorded", "not recorded", "not chosen", "recording ended"


def is_kept(step: Step, size: int, *, has_floats: bool) -> bool:
    """Return whether a step keeps the values of an array with so many bytes."""
    return size > 0 and (step == "all" or (step == "indices" and not has_floats and size <= _MOST_INDICES))


def kept_at(step: Step, record: LaunchRecord) -> list[int]:
    """Return the indices of the storages whose values a step keeps."""
    with_floats = {view["storage"] for view in record["views"] if "float" in view["dtype"]}
    sizes = enumerate(storage["bytes"] for storage in record["storages"])
    return [index for index, size in sizes if is_kept(step, size, has_floats=index in with_floats)]


def views_by_dtype(record: LaunchRecord, storage: int) -> list[list[View]]:
    """Return a storage's views, in a list for each dtype. A list's file of tolerances is named after its first."""
    groups: dict[str, list[View]] = {}
    for view in record["views"]:
        if view["storage"] == storage:
            groups.setdefault(view["dtype"], []).append(view)
    return list(groups.values())


def packed(data: Any) -> bytes:
    """Return bytes in gzip's format. Only runs are looked for, which is fast, and numbers have few other repeats."""
    packer = zlib.compressobj(1, zlib.DEFLATED, 16 + zlib.MAX_WBITS, strategy=zlib.Z_RLE)
    return packer.compress(data) + packer.flush()
