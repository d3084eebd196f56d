"""Makes machine code of Triton's binary with the vendor's program, where the driver would do so as it loads it."""

from __future__ import annotations

import functools
import os
import subprocess
import tempfile
from typing import Any

from ...case import giveup
from ...wire import CompileTarget


def add_to(stages: dict[str, Any], target: CompileTarget) -> None:
    """Let the last of a kernel's stages run the stack's loader on its result."""
    if target["loader"]:
        last = list(stages)[-1]
        stages[last] = functools.partial(_compile_and_load, target, stages[last])


def _compile_and_load(target: CompileTarget, stage: Any, module: Any, metadata: dict[str, Any]) -> Any:
    binary = stage(module, metadata)
    if isinstance(binary, bytes) and not metadata.get("generate_native_code"):
        with tempfile.TemporaryDirectory() as folder:
            with open(os.path.join(folder, "kernel"), "wb") as file:
                file.write(binary)
            _run(target, {**metadata, "arch": target["arch"], "binary": "kernel"}, folder)
    return binary


def _run(target: CompileTarget, values: dict[str, Any], folder: str) -> None:
    try:
        command = [word.format_map(values) for word in target["loader"]]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except (LookupError, ValueError, OSError) as error:
        giveup.raise_error(f"the `compile.loader` of {target['vendor']} cannot be run: {error!r}")
    if done.returncode:
        ending = f"signal {-done.returncode}" if done.returncode < 0 else f"status {done.returncode}"
        output = done.stdout.decode("utf-8", "replace").strip()
        raise RuntimeError(f"`{os.path.basename(command[0])}` failed with {ending}:\n{output}")
