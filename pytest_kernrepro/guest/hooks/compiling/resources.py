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
from ...wire import CompileTarget


def figure(target: CompileTarget, name: str, kernel: Any) -> int:
    found = None
    if name in target["resources"]:
        stage, pattern, unit = target["resources"][name]
        listing = kernel.asm[stage]
        found = re.search(pattern, _resource_usage(listing) if stage == "cubin" else str(listing))
    if not found:
        giveup.raise_error(f"this kernel's `{name}` is not known without a device")
    return int(found[1]) // unit


def _resource_usage(cubin: bytes) -> str:
    triton = glob.escape(sys.modules["triton"].__path__[0])
    tools = glob.glob(os.path.join(triton, "*", "*", "bin", "cuobjdump"))
    if not tools:
        return ""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return subprocess.run([tools[0], "--dump-resource-usage", file.name], capture_output=True, text=True).stdout
