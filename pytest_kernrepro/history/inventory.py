"""Defines the inventory of the kernels that a command compiled on one stack, and keeps it in the results folder.

An inventory is one line of the type `inventory`, in a file that holds no verdicts. Older readers pass over that type.
"""

from __future__ import annotations

import dataclasses
import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from pytest_kernrepro.history import lines
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.writer import RunWriter
from pytest_kernrepro.model import Build, Configs

Status = Literal["compiles", "fails", "out of resources"]

_FIGURE = (int, type(None))
#: The JSON types of each field. Lists and objects hold strings, except for `kernels`.
_VARIANT_FIELDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("name", "status", "error"), (str,)),
    **dict.fromkeys(("num_warps", "num_stages", "shared", "registers", "spills"), _FIGURE),
    **dict.fromkeys(("signature", "constexprs", "options"), (dict,)),
    "optional": (bool,),
}
_INVENTORY_FIELDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("stack", "time", "configs"), (str,)),
    **dict.fromkeys(("kernels", "command", "gaps"), (list,)),
    "build": (str, type(None)),
}
_CHOICES = {"status": get_args(Status), "configs": get_args(Configs)}


@dataclass(frozen=True)
class Variant:
    """Records one compile of a kernel. A figure that the compiler did not give is None."""

    name: str
    status: Status
    num_warps: int | None = None
    num_stages: int | None = None
    shared: int | None = None  # bytes of shared memory
    registers: int | None = None  # for each thread
    spills: int | None = None  # 32-bit words of local memory for each thread, as Triton's `n_spills` counts them
    signature: Mapping[str, str] = field(default_factory=dict)  # {"x": "*fp16:16"}, where ":16" is its alignment
    constexprs: Mapping[str, str] = field(default_factory=dict)  # also the arguments that were None or 1
    options: Mapping[str, str] = field(default_factory=dict)  # the other launch options that are not the defaults
    error: str = ""  # one line on why it does not compile or fit
    optional: bool = False  # it is out of resources, but the command has another configuration to use

    @property
    def failed(self) -> bool:
        """Whether this variant would stop the command on the card."""
        return self.status != "compiles" and not self.optional

    @property
    def identity(self) -> tuple[object, ...]:
        """What is equal for the same variant in another build."""
        tables = (tuple(sorted(table.items())) for table in (self.signature, self.constexprs, self.options))
        return (self.name, self.num_warps, self.num_stages, *tables)

    @property
    def config(self) -> str:
        """Its constexprs and launch options, as in "BLOCK=64, num_warps=4, num_stages=3"."""
        values = {**self.constexprs, "num_warps": self.num_warps, "num_stages": self.num_stages, **self.options}
        return ", ".join(f"{name}={value}" for name, value in values.items() if value is not None)


@dataclass(frozen=True)
class Inventory:
    """Lists every variant that one command compiled on one stack."""

    stack: str
    build: str | None = None  # None when the stack could not be probed
    kernels: tuple[Variant, ...] = ()
    command: tuple[str, ...] = ()
    time: str = ""  # UTC
    configs: Configs = "all"
    gaps: tuple[str, ...] = ()  # a sentence on each reason why kernels may be missing; none if the list is whole


def write(writer: RunWriter, inventory: Inventory, build: Build | None) -> None:
    if build:
        writer.stack(inventory.stack, build)
    writer.note("inventory", dataclasses.asdict(inventory))


def read(history: History) -> tuple[list[Inventory], list[str]]:
    """Return a folder's inventories, oldest first, and a sentence on each that is damaged."""
    files = {shard.file: None for run in history.runs for shard in run.shards if not shard.batches}
    found, problems = [], []
    for file in files:
        for number, raw in enumerate(io.BytesIO(lines.as_utf8((history.folder / file).read_bytes())), 1):
            try:
                line = lines.loads(raw)
            except ValueError:
                continue  # `History.problems` names it.
            try:
                found += [from_json(line)] if line["type"] == "inventory" else []
            except ValueError as error:
                problems.append(f"{file}: the inventory in line {number} is left out, because {error}")
    return sorted(found, key=lambda inventory: inventory.time), problems


def from_json(data: object) -> Inventory:
    """Rebuild an inventory from its `dataclasses.asdict` form. Raise ValueError, with the cause, if it is not one."""
    fields = _checked(data, "it", _INVENTORY_FIELDS, ("stack", "kernels"))
    variants = [
        Variant(**_checked(each, "a kernel", _VARIANT_FIELDS, ("name", "status"))) for each in fields["kernels"]
    ]
    return Inventory(**{**fields, "kernels": tuple(variants)})


def _checked(
    data: object, subject: str, types: Mapping[str, tuple[type, ...]], required: tuple[str, ...]
) -> dict[str, Any]:
    """Return the known fields of a JSON object, with tuples for lists."""
    for name in required:
        if not isinstance(data, dict) or name not in data:
            raise ValueError(f"{subject} has no `{name}`")
    assert isinstance(data, dict)
    fields = {name: value for name, value in data.items() if name in types}
    for name, value in fields.items():
        items = value.values() if type(value) is dict else value if type(value) is list and name != "kernels" else ()
        if type(value) not in types[name] or value not in _CHOICES.get(name, [value]) or set(map(type, items)) - {str}:
            raise ValueError(f"`{name}` cannot be {value!r:.40}")
    return {name: tuple(value) if type(value) is list else value for name, value in fields.items()}
