"""Reads what decides a launch beside its arguments: its options, the compiler's switches and the allocator."""

from __future__ import annotations

import functools
import os
import re
import sys
from typing import Any, Mapping, Sequence

from ....case import triton_options
from ....common import secrets, switches

#: The keywords that a launch takes for itself, beside its options.
RESERVED = ("grid", "warmup", "device", "device_type", "stream")
#: Every release knows these, and their defaults differ between releases or vendors. So they stay even at the default.
_PINNED = ("num_warps", "num_stages", "enable_fp_fusion")
#: Switches of other compilers, and those that choose the mode or only print or keep things.
_NOT_OF_THE_LAUNCH = re.compile(
    r"^(XLA|JAX|TORCHINDUCTOR|TORCHDYNAMO|TORCH|ATEN)_|^TRITON_(INTERPRET|ALWAYS_COMPILE|KERNEL_OVERRIDE)$"
    r"|(^|_)(CACHE|DUMP|PRINT|TIMING|PATH|VERSION|VISIBLE)(_|$)"
)


@functools.lru_cache(maxsize=None)
def default_options(interpreted: bool, target: Any) -> dict[str, Any]:
    of_tuner = vars(sys.modules["triton"].Config({}))
    # Triton 3.9 prints a warning when it has to choose this option, which the job may never let it do.
    return {**of_tuner, **({} if interpreted else triton_options.backend_defaults(target, enable_fp_fusion=True))}


def options_to_keep(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the options that are at their default, since another release may not know their names."""
    return {
        name: value
        for name, value in options.items()
        if value is not None and (name in _PINNED or name not in defaults or value != defaults[name])
    }


def set_switches(patterns: Sequence[str]) -> dict[str, str]:
    """Return the switches that are set now, without any that holds a path, an address or a secret."""
    return {
        name: value
        for name, value in switches.matching(os.environ, patterns).items()
        if not (_NOT_OF_THE_LAUNCH.search(name) or secrets.is_secret(name)) and value == os.environ[name]
    }


def has_allocator() -> bool:
    allocator = getattr(sys.modules.get("triton.runtime._allocation"), "_allocator", None)
    allocator = allocator.get() if hasattr(allocator, "get") else allocator  # type: ignore[union-attr]
    return allocator is not None and type(allocator).__name__ != "NullAllocator"
