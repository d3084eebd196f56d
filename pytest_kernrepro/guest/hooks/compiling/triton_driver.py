"""Loads and launches kernels for the stand-in driver. Triton's own launch code runs up to the last call."""

from __future__ import annotations

import functools
import glob
import importlib
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from typing import Any, Callable

from ...case import giveup
from ...common import installed
from ...wire import CompileTarget
from ..device import api, triton_driver
from ..device.card import Card
from .triton_releases import Release
from .unknowns import torch_values
from .unknowns.values import mark_unknown

_ADDRESSING = re.compile(
    r"\s*(%[\w.$-]+) = tt\.(?:splat|addptr|broadcast|expand_dims|reshape|make_tensor_ptr|advance) "
)
_VALUE = re.compile(r"%[\w.$-]+")

#: The Triton IR that each binary came from.
sources: dict[bytes, str] = {}


@dataclass
class _Function:
    ttir: str


class Driver(triton_driver.Driver):
    def __init__(self, target: CompileTarget, release: Release) -> None:
        super().__init__(Card(target["card"]), functools.partial(release.describe, target), call_once)
        self._release, self._target = release, target
        own = release.own_driver(target)
        for name, answer in target["driver_answers"].items():
            setattr(self, name, api.always(answer))
        for name in filter(functools.partial(hasattr, own), target["driver_methods"]):
            setattr(self, name, functools.partial(getattr(own, name), self))

    @property
    def spec(self) -> Any:
        """Return the package in which FlagTree keeps a vendor's changes to Triton, such as how it specialises."""
        name = f"triton.backends.{self._target['backend']}.spec"
        if name not in sys.modules and not installed.spec(name):
            raise AttributeError("spec")
        return importlib.import_module(name)

    def load_binary(self, name: str, binary: bytes, *args: Any) -> tuple[Any, ...]:
        return self._release.loaded(_Function(sources.get(binary, "")), self._target)

    unload_module = set_printf_fifo_size = triton_driver.Driver.clear_cache

    def launcher_cls(self, *args: Any) -> Callable[..., None]:
        return _launch


def call_once(function: Callable[[], Any], *args: Any, **options: Any) -> Any:
    """Stand in for `do_bench`. The time is as unknown as the values."""
    function()
    return triton_driver.bench_result(mark_unknown(1.0), **options)


def _launch(*args: Any) -> None:
    mark_written(next(arg.ttir for arg in args if isinstance(arg, _Function)), args)


def mark_written(ttir: str, args: Any) -> None:
    """Make unknown those of a launch's tensors that the kernel with this Triton IR may write."""
    tensors = torch_values.tensors_in(args)
    writes = may_write(ttir)
    if "tt.int_to_ptr" in ttir:
        torch_values.written_anywhere()
    if len(writes) == len(tensors):
        tensors = [tensor for index, tensor in enumerate(tensors) if writes[index]]
    torch_values.written(tensors)


def may_write(ttir: str) -> list[bool]:
    """Return for each pointer parameter whether the kernel does more than load from it. Inputs stay known."""
    head, _, body = ttir.partition("tt.func public")[2].partition("\n")
    pointers = re.findall(r"(%[\w.$-]+): !tt\.ptr", head)
    origins = {pointer: {pointer} for pointer in pointers}
    escaped: set[str] = set()
    for line in body.splitlines():
        used = {origin for value in _VALUE.findall(line) for origin in origins.get(value, ())}
        addressing = _ADDRESSING.match(line)
        if addressing:
            origins[addressing[1]] = used
        elif " = tt.load " not in line:
            escaped |= used
    return [pointer in escaped for pointer in pointers]


def figure(target: CompileTarget, name: str, kernel: Any) -> int:
    found = figure_if_known(target, name, kernel)
    if found is None:
        giveup.raise_error(f"this kernel's `{name}` is not known without a device")
    return found


def figure_if_known(target: CompileTarget, name: str, kernel: Any) -> int | None:
    """Read from a compiled kernel a figure that a driver would report once it had loaded it."""
    if name not in target["resources"]:
        return None
    stage, pattern, unit = target["resources"][name]
    listing = kernel.asm.get(stage, "")
    found = re.search(pattern, _resource_usage(listing) if listing and stage == "cubin" else str(listing))
    return int(found[1]) // unit if found else None


@functools.lru_cache(maxsize=1)
def _resource_usage(cubin: bytes) -> str:
    triton = glob.escape(sys.modules["triton"].__path__[0])
    tools = glob.glob(os.path.join(triton, "*", "*", "bin", "cuobjdump"))
    if not tools:
        return ""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return subprocess.run([tools[0], "--dump-resource-usage", file.name], capture_output=True, text=True).stdout
