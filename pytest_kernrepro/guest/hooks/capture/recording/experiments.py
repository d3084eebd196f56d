"""Launches a recorded kernel on altered inputs, to learn two things that one launch cannot show.

One is how far rounding may move each output. The other is which memory the kernel only writes. That memory often holds
the right answer already, from an autotuner's trials, so a kernel that wrote nothing would pass. It gets NaNs instead.
"""

from __future__ import annotations

import math
import os
import sys
from typing import Any, Callable, Dict, Iterator, Mapping, NamedTuple

from .... import wire
from ....common.launch_data import BEFORE, EXPECTED, TOLERANCE, kept_at, views_by_dtype
from ....common.launch_record import LaunchRecord, View
from . import rounding

#: Every float format but two of 8 bits reads this byte, repeated, as NaN.
_POISON = 0xFF
#: Repeated, these are a huge positive and a huge negative float.
_HUGE = (0x7B, 0xFB)
_ROUNDS = 8

#: The bytes of each storage, by its name, as flat tensors on the host.
Memory = Dict[str, Any]


class _Part(NamedTuple):
    """Stands for the values of one dtype in a storage. Most storages have one part."""

    name: str
    storage: str
    dtype: Any
    regions: tuple[Any, ...]  # for each view, which of the values it covers
    foreign: Any  # which of the values are another part's

    def of(self, memory: Memory) -> Any:
        return memory[self.storage][: len(self.foreign) * self.dtype.itemsize].view(self.dtype)

    def bits_of(self, memory: Memory) -> Any:
        torch = sys.modules["torch"]
        return self.of(memory).view(getattr(torch, f"int{8 * self.dtype.itemsize}"))

    def differs(self, left: Memory, right: Memory) -> Any:
        return (self.bits_of(left) != self.bits_of(right)) & ~self.foreign

    def filled(self, memory: Memory, where: Any, byte: int) -> Memory:
        memory = {**memory, self.storage: memory[self.storage].clone()}
        bits = int.from_bytes(bytes([byte]) * self.dtype.itemsize, "little", signed=True)
        self.bits_of(memory).masked_fill_(where & ~self.foreign, bits)
        return memory


def _parts_of(record: LaunchRecord, index: int) -> Iterator[_Part]:
    """Yield a storage's parts. Bytes that several view go to floats first, and those that none views to the last."""
    torch = sys.modules["torch"]
    storage = record["storages"][index]
    groups = sorted(views_by_dtype(record, index), key=lambda views: "float" not in views[0]["dtype"])
    covered: list[tuple[Any, int]] = []  # what each earlier part's views cover, and the size of its values
    for views in groups:
        size = views[0]["item_size"]
        regions = [_region(view, storage["bytes"] // size) for view in views]
        own = torch.stack(regions).any(0)
        foreign = torch.zeros_like(own) if views is groups[-1] else ~own
        for theirs, their_size in covered:
            taken = torch.cat([theirs.repeat_interleave(their_size), own.new_zeros(storage["bytes"] % their_size)])
            foreign |= taken[: len(own) * size].view(-1, size).any(1)
        covered.append((own, size))
        # A kernel may go past the end of the view that it is given, so a lone view stands for all of its storage.
        regions = [~foreign] if len(views) == 1 else regions
        yield _Part(views[0]["name"], storage["name"], getattr(torch, views[0]["dtype"]), tuple(regions), foreign)


def _region(view: View, length: int) -> Any:
    torch = sys.modules["torch"]
    region = torch.zeros(length, dtype=torch.bool)
    region.as_strided(view["shape"], view["strides"], view["offset"]).fill_(True)
    return region


class Experiments:
    def __init__(
        self, settings: wire.CalibrationSettings, variables: Mapping[str, Any], launch: Callable[[], Any]
    ) -> None:
        """`variables` are the script's, and `launch` launches its kernel on them."""
        torch = sys.modules["torch"]
        self._settings, self._launch = settings, launch
        record = settings["launch"]
        self._parts = [part for index in kept_at("all", record) for part in _parts_of(record, index)]
        self._live = {part.storage: variables[part.storage].view(-1).view(torch.uint8) for part in self._parts}
        self._start = self._read()
        self._end = self._run(self._start)
        floats = {part.dtype for part in self._parts if part.dtype.is_floating_point}
        inexact = rounding.TF32 if settings["may_use_tf32"] else rounding.FLOAT32
        self._finest = rounding.FLOAT64 if floats == {torch.float64} else inexact

    def better_files(self) -> dict[str, Any]:
        """Return the files to add or replace, and leave the script's tensors as it would load them from those."""
        tolerances = self._tolerances()
        start = self._start
        for part in self._parts:
            for region in part.regions if part.name in tolerances else ():
                start = self._poisoned(start, part, region, tolerances)
        self._write(start)
        files = {name + TOLERANCE: values for name, values in tolerances.items()}
        for name in {part.storage for part in self._parts if part.name in tolerances}:
            files[name + BEFORE] = start[name]
            if not os.path.exists(os.path.join(self._settings["folder"], name + EXPECTED)):
                files[name + EXPECTED] = self._start[name]  # The recorded launch wrote what was there already.
        return files

    def _read(self) -> Memory:
        return {name: live.to("cpu", copy=True) for name, live in self._live.items()}

    def _write(self, memory: Memory) -> None:
        for name, live in self._live.items():
            live.copy_(memory[name])

    def _run(self, memory: Memory) -> Memory:
        self._write(memory)
        self._launch()
        return self._read()

    def _compared(self, part: _Part, memory: Memory) -> Any:
        """Return a part's values as the script compares them."""
        values = rounding.widened(part.of(memory))
        return values.sort().values if part.storage in self._settings["in_any_order"] else values

    def _error(self, part: _Part, memory: Memory) -> Any:
        return rounding.distance(self._compared(part, memory), self._compared(part, self._end))

    def _update_error(self, part: _Part, start: Memory, end: Memory) -> Any:
        """Return how far the difference between each value after a launch and before it has moved."""
        if part.storage in self._settings["in_any_order"]:
            return self._error(part, end)
        head_start = (self._compared(part, start) - self._compared(part, self._start)).nan_to_num(0)
        return rounding.distance(self._compared(part, end) - head_start, self._compared(part, self._end))

    def _tolerances(self) -> dict[str, Any]:
        """Return the tolerances of each part of a storage that the kernel writes."""
        torch = sys.modules["torch"]
        inputs = [part for part in self._parts if rounding.can_be_disturbed(part.of(self._start)[~part.foreign])]
        written = {part.name: part.differs(self._start, self._end) for part in self._parts}
        still = {part.name: torch.zeros((), dtype=torch.float64).expand(len(part.foreign)) for part in self._parts}
        moved, update_moved = dict(still), dict(still)
        for round_ in range(_ROUNDS):
            start = self._disturbed(inputs, round_)
            end = self._run(start)
            for part in self._parts:
                written[part.name] |= part.differs(start, end)
                if written[part.name].any():
                    moved[part.name] = moved[part.name].maximum(self._error(part, end))
                    update_moved[part.name] = update_moved[part.name].maximum(self._update_error(part, start, end))
        self._look_for_other_outputs({part.name for part in inputs}, written)
        outputs = {part.storage for part in self._parts if written[part.name].any()}
        # Memory that is overwritten is disturbed too, but its format says nothing of the inputs'.
        read = [part for part in inputs if part.storage not in outputs] or inputs
        coarsest = max([self._finest, *(rounding.unit_of(part.dtype, self._finest) for part in read)])
        precision = rounding.Precision(self._finest, coarsest, self._settings["has_atomics"])
        return {
            part.name: rounding.tolerance(
                self._compared(part, self._end),
                part.dtype,
                rounding.movement(part.of(self._end), moved[part.name], update_moved[part.name]),
                ~part.foreign if part.storage in self._settings["in_any_order"] else written[part.name],
                precision,
            ).masked_fill(part.foreign, math.inf)
            for part in self._parts
            if part.storage in outputs
        }

    def _disturbed(self, inputs: list[_Part], round_: int) -> Memory:
        torch = sys.modules["torch"]
        memory = {name: data.clone() for name, data in self._start.items()}
        noise = torch.Generator().manual_seed(round_ // 2)  # Two rounds in a row move each value in opposite ways.
        for part in inputs:
            values, step = part.of(memory), rounding.unit_of(part.dtype, self._finest) * (-1) ** round_
            values.copy_(torch.where(part.foreign, values, rounding.disturbed(values, step, noise)))
        return memory

    def _look_for_other_outputs(self, disturbed: set[str], written: dict[str, Any]) -> None:
        """Find the outputs that held their answer already. Integers may be indices, so they are a last resort."""
        has_outputs = any(each.any() for each in written.values())
        for part in self._parts:
            is_open = part.name not in disturbed and not written[part.name].any()
            if is_open and (part.dtype.is_floating_point or not has_outputs):
                start = part.filled(self._start, ~part.foreign, _POISON if part.dtype.is_floating_point else 0)
                written[part.name] = part.differs(start, self._run(start))

    def _poisoned(self, start: Memory, part: _Part, region: Any, tolerances: dict[str, Any]) -> Memory:
        """Return the memory with poison where the kernel writes in the region, unless that changes any output."""
        outputs = [each for each in self._parts if each.name in tolerances]

        def overwritten(byte: int) -> Any:
            filled = part.filled(start, region, byte)
            return region & part.differs(filled, self._run(filled))

        def is_ignored(where: Any, byte: int) -> bool:
            end = self._run(part.filled(start, where, byte))
            return all((self._error(each, end) <= tolerances[each.name]).all() for each in outputs)

        # An integer may be a lock, a counter or an index, for which -1 could do harm.
        if not part.dtype.is_floating_point and (self._settings["has_atomics"] or not is_ignored(overwritten(0), 0)):
            return start
        where = overwritten(_POISON)
        # A maximum may pass over a NaN here and not on another stack, so huge numbers must change nothing either.
        fills = (_POISON, *_HUGE) if part.dtype.is_floating_point else (_POISON,)
        is_write_only = where.any() and all(is_ignored(where, byte) for byte in fills)
        return part.filled(start, where, _POISON) if is_write_only else start
