"""The targets that compile mode can compile for."""

from __future__ import annotations

import re
from dataclasses import replace

from pytest_kernrepro.engine.jobs import ProbedStack
from pytest_kernrepro.model import Build, KernreproError, Stack

#: For each vendor, how an architecture is spelled, and an example.
_ARCHITECTURES = {
    "nvidia": (r"[1-9]\d{1,2}", "80"),
    "amd": (r"gfx[1-9]\d{1,2}[0-9a-f]", "gfx942"),
    "ascend": (r"Ascend\d\w+", "Ascend910B4"),
}

#: Each would have a compiler aim at something other than the stack's `arch`, or look for a device.
_UNSET = ("TRITON_OVERRIDE_ARCH", "TRITON_ASCEND_ARCH", "TRITON_DEFAULT_BACKEND", "ASCEND_HOME_PATH")
#: PyPTO would write under the home folder, and say only there why a pass failed.
_ASCEND = {"PYPTO_HOME": ".", "ASCEND_PROCESS_LOG_PATH": ".", "ASCEND_SLOG_PRINT_TO_STDOUT": "1"}


def compile_profile(stack: Stack, build: Build) -> ProbedStack:
    """Raises `KernreproError` for a target that cannot be compiled for without its hardware."""
    if stack.vendor not in _ARCHITECTURES:
        raise KernreproError(
            f"stack {stack.name!r}: no compiler for {stack.vendor} runs without the hardware; "
            f"`mode: compile` is for {', '.join(_ARCHITECTURES)}"
        )
    spelling, example = _ARCHITECTURES[stack.vendor]
    if not re.fullmatch(spelling, stack.arch or ""):
        found = f"{stack.arch!r} is no architecture of {stack.vendor}" if stack.arch else "it has no `arch`"
        raise KernreproError(f"stack {stack.name!r}: {found}; write one like `arch: {example}`")
    switches = {name: value for name, value in build.switches.items() if name not in _UNSET}
    return ProbedStack(
        replace(build, switches=switches),
        env={**dict.fromkeys(_UNSET), **(_ASCEND if stack.vendor == "ascend" else {})},
    )
