"""Writes the shell commands with which a visitor runs a case or a test as a stack ran it."""

from __future__ import annotations

import shlex
from dataclasses import replace

from pytest_kernrepro.dashboard import hardware
from pytest_kernrepro.dashboard.reproducers import Reproducer
from pytest_kernrepro.model import Case


def for_case(script: Reproducer, file_name: str, case: Case, vendor: str, mode: str) -> str:
    """Return the command for a downloaded script. It needs kernrepro only where a literal "cuda" must be redirected."""
    device = "cpu" if mode == "interpret" else hardware.torch_device(vendor)
    is_only_for_cuda = "cuda" in script.repro.source and "KERNREPRO_DEVICE" not in script.repro.source
    if vendor and device != "cuda" and is_only_for_cuda:
        return _with_kernrepro(f"{file_name}::{case.name}", vendor)
    env = {"KERNREPRO_DEVICE": device} if vendor else {}
    env.update({"TRITON_INTERPRET": "1"} if mode == "interpret" else {}, **case.env)
    if all(name.isidentifier() for name in env):
        return replace(case, env=env).command(file_name)
    return shlex.join(["env", "--", *map("=".join, env.items()), "python", file_name, *case.args])


def with_adapted_interpreter(script: Reproducer, file_name: str, case: Case, vendor: str, mode: str) -> str:
    """Return the command that also adds what Triton's interpreter lacks, or "" if the script does not run in it."""
    is_interpreted = mode == "interpret" and "import triton" in script.repro.source
    return _with_kernrepro(f"{file_name}::{case.name}", vendor) if is_interpreted else ""


def for_test(file: Reproducer, test: str, vendor: str, mode: str) -> str:
    """Return the command for a checkout of the test's project. Only kernrepro gives the interpreter a device."""
    node = f"{file.line.get('path') or file.id + '.py'}::{test}"
    node = f"./{node}" if node.startswith(("-", "@")) else node
    if mode == "interpret":
        return _with_kernrepro(node, vendor)
    return shlex.join(["python", "-m", "pytest", node])


def _with_kernrepro(node: str, vendor: str) -> str:
    return shlex.join(["kernrepro", "run", node, f"--device={vendor}"])
