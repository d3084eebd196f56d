"""Prepares a stack that compiles for a vendor's device without having one."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase

from pytest_kernrepro import vendors
from pytest_kernrepro.engine.jobs import ProbedStack
from pytest_kernrepro.engine.probe import presented
from pytest_kernrepro.guest.wire import CompileTarget, Hooks
from pytest_kernrepro.model import Build, KernreproError, Stack
from pytest_kernrepro.vendors import reference_cards

#: Each would have Triton aim at something other than the stack's `arch`.
_UNSET = ("TRITON_OVERRIDE_ARCH", "TRITON_DEFAULT_BACKEND")


def with_compile_target(stack: Stack, build: Build) -> ProbedStack:
    """Return how to run a case on the stack. Raise `KernreproError` if its target needs the hardware or is unknown."""
    vendor, arch = vendors.get(stack.vendor), stack.arch or ""
    targets = {each.name: each.compile for each in vendors.every() if each.compile}
    target = vendor.compile
    if target is None:
        raise KernreproError(
            f"stack {stack.name!r}: no compiler for {vendor.name} runs without the hardware; "
            f"`mode: compile` is for {', '.join(targets)}"
        )
    if not re.fullmatch(target.arch, arch):
        found = f"{arch!r} is no architecture of {vendor.name}" if arch else "it has no `arch`"
        raise KernreproError(f"stack {stack.name!r}: {found}; write one like `arch: {target.example}`")
    card = reference_cards.card_for(vendor.title, target, arch)
    if missing := " and ".join(sorted({"warp_size", "total_memory"} - card.keys())):
        raise KernreproError(f"vendor {vendor.name!r} gives no {missing} for {arch}: add to its `compile.properties`")
    unset = {*_UNSET, *(name for each in targets.values() for name, value in each.env.items() if value is None)}
    switches = {name: value for name, value in build.switches.items() if name not in unset}
    device = presented.device_settings(stack, vendor.torch_device, target, card, [vendor])
    compiling: CompileTarget = {
        "card": device["card"],
        "vendor": vendor.name,
        "arch": arch,
        "label": vendor.arch_label(arch),
        "configs": stack.configs,
        "memory": stack.memory,
        "backend": target.backend,
        "target": target.target,
        "resources": dict(target.resources),
        "adapters": [name for name, glob in target.adapters.items() if fnmatchcase(arch, glob)],
    }
    hooks: Hooks = {"device": device, **presented.redirect_hook(vendor), "compiling": compiling}
    return ProbedStack(replace(build, arch=arch, switches=switches), {**dict.fromkeys(unset), **target.env}, hooks)
