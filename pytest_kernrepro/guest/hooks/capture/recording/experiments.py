"""Launches a recorded kernel on altered inputs, to learn two things that one launch cannot show.

One is how far rounding may move each output. The other is which memory the kernel only writes. That memory often holds
the right answer already, from an autotuner's trials, so a kernel that wrote nothing would pass. It gets NaNs instead.
"""

from __future__ import annotations

import math
import os
from typing import Any, Callable, Dict, Iterator, Mapping, NamedTuple

from .... import wire
from ....common.launch_data import BEFORE, EXPECTED, TOLERANCE, kept_at, views_by_dtype
from ....common.launch_record import LaunchRecord, View
from . import rounding
from .rounding import torch

#: Every float format but two of 8 bits reads this byte, repeated, as NaN.
_POISON = 0xFF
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
        return self.bytes_of(memory).view(-1).view(self.dtype)

    def bytes_of(self, memory: Memory) -> Any:
        """Return one row for each value."""
        return memory[self.storage][: len(self.foreign) * self.dtype.itemsize].view(-1, self.dtype.itemsize)

    def differs(self, left: Memory, right: Memory) -> Any:
        return (self.bytes_of(left) != self.bytes_of(right)).any(1) & ~self.foreign

    def filled(self, memory: Memory, where: Any, byte: int) -> Memory:
        memory = {**memory, self.storage: memory[self.storage].clone()}
        self.bytes_of(memory).masked_fill_((where & ~self.foreign)[:, None], byte)
        return memory


def _parts_of(record: LaunchRecord, index: int) -> Iterator[_Part]:
    """Yield a storage's parts. Bytes that several view go to floats first, and those that none views to the last."""
    storage = record["storages"][index]
    groups = sorted(views_by_dtype(record, index), key=lambda views: "float" not in views[0]["dtype"])
    taken = torch.zeros(storage["bytes"], dtype=torch.bool)
    for views in groups:
        size = views[0]["item_size"]
        rows = taken[: storage["bytes"] // size * size].view(-1, size)
        regions = [_region(view, len(rows)) for view in views]
        covered = torch.stack(regions).any(0)
        foreign = rows.any(1) if views is groups[-1] else rows.any(1) | ~covered
        rows[covered] = True
        # A kernel may go past the end of the view that it is given, so a lone view stands for all of its storage.
        regions = [~foreign] if len(views) == 1 else regions
        yield _Part(views[0]["name"], storage["name"], getattr(torch, views[0]["dtype"]), tuple(regions), foreign)


def _region(view: View, length: int) -> Any:
    region = torch.zeros(length, dtype=torch.bool)
    region.as_strided(view["shape"], view["strides"], view["offset"]).fill_(True)
    return region


class Experiments:
    def __init__(
        self, settings: wire.CalibrationSettings, variables: Mapping[str, Any], launch: Callable[[], Any]
    ) -> None:
        """`variables` are the script's, and `launch` launches its kernel on them."""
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

    def _tolerances(self) -> dict[str, Any]:
        """Return the tolerances of each part of a storage that the kernel writes."""
        inputs = [part for part in self._parts if rounding.can_be_disturbed(part.of(self._start)[~part.foreign])]
        written = {part.name: part.differs(self._start, self._end) for part in self._parts}
        moved = {part.name: torch.zeros((), dtype=torch.float64).expand(len(part.foreign)) for part in self._parts}
        for round_ in range(_ROUNDS):
            start = self._disturbed(inputs, round_)
            end = self._run(start)
            for part in self._parts:
                written[part.name] |= part.differs(start, end)
                if written[part.name].any():
                    moved[part.name] = torch.maximum(moved[part.name], self._error(part, end))
        self._look_for_other_outputs([part for part in self._parts if part.name not in _names(inputs)], written)
        outputs = {part.storage for part in self._parts if written[part.name].any()}
        # Memory that is overwritten is disturbed too, but its format says nothing of the inputs'.
        read = [part for part in inputs if part.storage not in outputs] or inputs
        coarsest = max([self._finest, *(rounding.unit_of(part.dtype, self._finest) for part in read)])
        precision = rounding.Precision(self._finest, coarsest, self._settings["has_atomics"])
        return {
            part.name: rounding.tolerance(
                self._compared(part, self._end),
                part.dtype,
                moved[part.name],
                ~part.foreign if part.storage in self._settings["in_any_order"] else written[part.name],
                precision,
            ).masked_fill(part.foreign, math.inf)
            for part in self._parts
            if part.storage in outputs
        }

    def _disturbed(self, inputs: list[_Part], round_: int) -> Memory:
        memory = {name: data.clone() for name, data in self._start.items()}
        noise = torch.Generator().manual_seed(round_ // 2)  # Two rounds in a row move each value in opposite ways.
        for part in inputs:
            values, step = part.of(memory), rounding.unit_of(part.dtype, self._finest) * (-1) ** round_
            values.copy_(torch.where(part.foreign, values, rounding.disturbed(values, step, noise)))
        return memory

    def _look_for_other_outputs(self, undisturbed: list[_Part], written: dict[str, Any]) -> None:
        """Find the outputs that held their answer already. Integers may be indices, so they are a last resort."""
        has_outputs = any(each.any() for each in written.values())
        for part in undisturbed:
            if not written[part.name].any() and (part.dtype.is_floating_point or not has_outputs):
                start = part.filled(self._start, ~part.foreign, _POISON if part.dtype.is_floating_point else 0)
                written[part.name] = part.differs(start, self._run(start))

    def _poisoned(self, start: Memory, part: _Part, region: Any, tolerances: dict[str, Any]) -> Memory:
        """Return the memory with poison where the kernel writes in the region, unless that changes any output."""
        if not part.dtype.is_floating_point and self._settings["has_atomics"]:
            return start  # It may be a counter or a lock.
        trial = start
        for byte in (_POISON,) if part.dtype.is_floating_point else (0, _POISON):  # As an index, 0 does less harm.
            filled = part.filled(start, region, byte)
            trial = part.filled(start, region & part.differs(filled, self._run(filled)), byte)
            end = self._run(trial)
            outputs = [each for each in self._parts if each.name in tolerances]
            if not all((self._error(each, end) <= tolerances[each.name]).all() for each in outputs):
                return start
        return trial


def _names(parts: list[_Part]) -> set[str]:
    return {part.name for part in parts}
