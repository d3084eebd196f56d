"""Examines a stack: probes its build, runs tiny kernels on it, and suggests a remedy for what fails."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pytest_kernrepro import vendors
from pytest_kernrepro.engine.probe.hardware import WARNINGS
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.logs import faults
from pytest_kernrepro.matrix.load import Matrix, select
from pytest_kernrepro.model import EXIT_SKIP, Build, Case, KernreproError, Observation, Repro, Stack
from pytest_kernrepro.rules.signature import plain, text_of
from pytest_kernrepro.vendors.from_yaml import unsought

_TORCH = """\
import os
import torch

x = torch.arange(256, dtype=torch.float32).to(os.environ["KERNREPRO_DEVICE"])
assert (x + x).sum().item() == 65280, "torch computed a wrong sum"
"""

_TRITON = """\
import os
import torch
import triton
import triton.language as tl


@triton.jit
def double(source, target, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(target + offsets, tl.load(source + offsets) * 2)


x = torch.arange(128, dtype=torch.float32).to(os.environ["KERNREPRO_DEVICE"])
y = torch.zeros_like(x)
double[(1,)](x, y, BLOCK=128)
if os.environ["KERNREPRO_MODE"] != "compile":
    assert torch.equal(y.cpu(), x.cpu() * 2), "a Triton kernel that doubles its input computed wrong values"
"""

_JAX = """\
import os
import jax
import numpy

total = jax.jit(lambda x: (x + x).sum())(numpy.arange(256, dtype=numpy.float32))
if os.environ["KERNREPRO_MODE"] != "compile":
    assert float(total) == 65280, "JAX computed a wrong sum"
"""

#: Each check's script, and the distributions that it needs.
_CHECKS = {"torch": (_TORCH, ("torch",)), "triton": (_TRITON, ("triton", "torch")), "jax": (_JAX, ("jax",))}


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Literal["pass", "fail", "skip"]
    reason: str = ""
    remedy: str = ""


@dataclass(frozen=True)
class Examination:
    stack: Stack
    build: Build | None
    checks: tuple[Check, ...]
    devices: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def healthy(self) -> bool:
        return all(check.outcome != "fail" for check in self.checks)


def default_stacks(matrix: Matrix) -> tuple[Stack, ...]:
    """Return the default stack, and the stacks of the project's matrix that have no `packages` to install."""
    listed = [stack for stack in matrix.stacks.values() if matrix.path and not stack.packages]
    default = [] if listed and vendors.present() is None else select(matrix, None)
    return tuple({stack.name: stack for stack in (*default, *listed)}.values())


def examine(stack: Stack, progress: Callable[[str], None]) -> Examination:
    with Runner(stack, progress=progress) as runner:
        try:
            probed = runner.probed
        except KernreproError as error:
            return Examination(stack, None, (Check("probe", "fail", str(error), _probe_remedy(stack, str(error))),))
        checks = [_check(runner, name) for name in _CHECKS if stack.mode != "compile" or name != "torch"]
    build = probed.build
    warnings = (*build.details.get(WARNINGS, "").splitlines(), *_unknown_facts(build))
    return Examination(stack, build, tuple(checks), tuple(card.name for card in probed.cards), warnings)


def _probe_remedy(stack: Stack, message: str) -> str:
    if fault := faults.classify(message, stack.vendor):
        return fault.remedy
    if stack.mode == "device" and "looked for" in message:
        return (
            "Run this on the machine that has the hardware, and set the stack's `python` and `setup` to the vendor's "
            "own Python. Without the hardware, use --device=cpu."
        )
    return "Correct the stack's entry in the matrix, or its machine, as the message above says."


def _check(runner: Runner, name: str) -> Check:
    source, needs = _CHECKS[name]
    if missing := [package for package in needs if runner.build.version(package) is None]:
        remedy = f"Install {missing[0]} into the stack's Python to run the reproducers that need it."
        return Check(name, "skip", f"{missing[0]} is not installed", remedy)
    try:
        run = runner.observe(Repro(f"doctor/{name}", Path(f"/nonexistent/check_{name}.py"), source), Case())
    except KernreproError as error:
        run = Observation(fault=str(error))
    if run.clean:
        return Check(name, "pass")
    last_line = "".join(plain(run.log).strip().splitlines()[-1:])[:300]
    if run.exit == EXIT_SKIP and not run.fault:
        return Check(name, "skip", last_line)
    if fault := faults.classify(text_of(run), runner.build.vendor):
        return Check(name, "fail", run.fault or fault.line, f"{fault.meaning} {fault.remedy}")
    if run.fault:
        return Check(name, "fail", run.fault, f"Until this is corrected, reproducers that use {name} give `error`.")
    remedy = f"Install a release of {name} that matches the stack's SDK, driver and other packages."
    return Check(name, "fail", last_line if run.exception else f"{run.ending}: {last_line}".rstrip(": "), remedy)


def _unknown_facts(build: Build) -> list[str]:
    vendor = vendors.get(build.vendor)
    program = next((words[0] for words in vendor.commands.values()), "")
    tool = f"check that `{program}` is on PATH and works" if program else "check the driver"
    root = f"set {vendor.sdk.variables[0]} to its folder" if vendor.sdk.variables else "use the vendor's own torch"
    remedies = {"sdk": root, "driver": tool, "arch": "use the vendor's own torch"}
    remedies.update({fact: f"say where to read it in the vendor's `{fact}`" for fact in unsought(vendor)})
    return [
        f"the {fact} is unknown, so a header's condition on `{fact}` gives `error` on this stack: {remedy}"
        for fact, remedy in remedies.items()
        if getattr(build, fact) is None
    ]
