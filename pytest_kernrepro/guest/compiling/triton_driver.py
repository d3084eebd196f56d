"""A Triton driver with no device behind it. Triton's own launch code runs up to the last call."""

from __future__ import annotations

import importlib
import re
from dataclasses import dataclass
from typing import Any, Callable

from .. import redirect
from . import ledger, torch_values
from .target import PROCESSORS, Target
from .triton_releases import Release
from .unknown import doubt

_ADDRESSING = re.compile(
    r"\s*(%[\w.$-]+) = tt\.(?:splat|addptr|broadcast|expand_dims|reshape|make_tensor_ptr|advance) "
)
_VALUE = re.compile(r"%[\w.$-]+")

#: The Triton IR that each binary came from.
sources: dict[bytes, str] = {}


@dataclass
class _Function:
    ttir: str


class Driver:
    def __init__(self, target: Target, release: Release) -> None:
        self._target, self._release = target, release
        self.utils = self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        ledger.fault(f"compile mode's stand-in for Triton's driver has no `{name}`: that needs a device")

    def get_current_target(self) -> Any:
        return self._release.describe(self._target)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: Any) -> None:
        pass

    def get_current_stream(self, device: Any = None) -> int:
        return 0

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        return self._target.capability

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("cpu")

    def get_device_interface(self) -> Any:
        return redirect._torch_cuda()

    def get_benchmarker(self) -> Callable[..., Any]:
        return call_once

    def get_device_properties(self, device: Any) -> dict[str, Any]:
        return {
            "max_shared_mem": self._target.shared_memory,
            "max_num_regs": 65536,
            "max_threads_per_sm": 2048,
            "multiprocessor_count": PROCESSORS,
            "warpSize": self._target.warp_size,
            "arch": self._target.arch,
        }

    def load_binary(self, name: str, binary: bytes, *args: Any) -> tuple[Any, ...]:
        return self._release.loaded(_Function(sources.get(binary, "")))

    def unload_module(self, module: Any) -> None:
        pass

    def set_printf_fifo_size(self, size: int) -> None:
        pass

    def launcher_cls(self, *args: Any) -> Callable[..., None]:
        return _launch


def call_once(function: Callable[[], Any], *args: Any, quantiles: Any = None, **kwargs: Any) -> Any:
    """Stands in for `do_bench`. The time is as unknown as the values."""
    function()
    return [doubt(1.0)] * len(quantiles) if quantiles and len(quantiles) > 1 else doubt(1.0)


def _launch(*args: Any) -> None:
    ttir = next(arg.ttir for arg in args if isinstance(arg, _Function))
    tensors = torch_values.tensors_in(args)
    writes = may_write(ttir)
    if "tt.int_to_ptr" in ttir:
        torch_values.written_anywhere()
    if len(writes) == len(tensors):
        tensors = [tensor for index, tensor in enumerate(tensors) if writes[index]]
    torch_values.written(tensors)


def may_write(ttir: str) -> list[bool]:
    """For each pointer that a kernel takes: is it used for anything but loads? Inputs stay known to the script."""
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
