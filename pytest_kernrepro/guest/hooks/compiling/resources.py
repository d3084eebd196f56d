"""Reads from a compiled Triton kernel the figures that a driver would report once it had loaded it."""

from __future__ import annotations

import glob
import os
import re
import subprocess
import sys
import tempfile
from typing import Any

from ...case import giveup
from .target import CompileTarget

#: For each vendor and figure: where it stands in a listing, and its unit. Spills are counted in words.
_FIGURES = {
    ("nvidia", "n_regs"): (r"\bREG:(\d+)", 1),
    ("nvidia", "n_spills"): (r"\bSTACK:(\d+)", 4),
    ("amd", "n_regs"): (r"\.vgpr_count:\s*(\d+)", 1),
    ("amd", "n_spills"): (r"\.private_segment_fixed_size:\s*(\d+)", 4),
}


def figure(target: CompileTarget, name: str, kernel: Any) -> int:
    found = None
    if (target.vendor, name) in _FIGURES:
        pattern, unit = _FIGURES[target.vendor, name]
        found = re.search(pattern, kernel.asm["amdgcn"] if target.vendor == "amd" else _usage(kernel.asm["cubin"]))
    if not found:
        giveup.fault(f"this kernel's `{name}` is not known without a device")
    return int(found[1]) // unit


def _usage(cubin: bytes) -> str:
    triton = glob.escape(sys.modules["triton"].__path__[0])
    tools = glob.glob(os.path.join(triton, "*", "*", "bin", "cuobjdump"))
    if not tools:
        return ""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return subprocess.run([tools[0], "--dump-resource-usage", file.name], capture_output=True, text=True).stdout
