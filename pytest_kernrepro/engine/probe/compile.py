"""Prepares a stack that compiles for a vendor's device without having one."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from pytest_kernrepro import vendors
from pytest_kernrepro.engine.client import Guest
from pytest_kernrepro.engine.jobs import ProbedStack
from pytest_kernrepro.engine.probe import presented
from pytest_kernrepro.engine.probe.survey import facts_of, inspect_machine, read_facts, survey
from pytest_kernrepro.guest import wire
from pytest_kernrepro.model import Build, KernreproError, Stack
from pytest_kernrepro.vendors import Compile, Loader, Vendor, reference_cards
from pytest_kernrepro.vendors.base import ANY_VERSION, Properties, find, tool_key, words_of

#: Each would have Triton aim at something other than the stack's `arch`.
_UNSET = ("TRITON_OVERRIDE_ARCH", "TRITON_DEFAULT_BACKEND")


def target_of(stack: Stack) -> tuple[Compile, Properties]:
    """Return what the stack compiles for, and the card that it presents. Raise `KernreproError` if that is unknown."""
    vendor, arch = vendors.get(stack.vendor), stack.arch or ""
    target = vendor.compile
    if target is None:
        raise KernreproError(
            f"stack {stack.name!r}: no compiler for {vendor.name} is known to run without the hardware; "
            f"`mode: compile` is for {', '.join(each.name for each in vendors.every() if each.compile)}, "
            "and for a vendor that the matrix declares with `compile`"
        )
    if not re.fullmatch(target.arch, arch):
        found = f"{arch!r} is no architecture of {vendor.name}" if arch else "it has no `arch`"
        raise KernreproError(f"stack {stack.name!r}: {found}; write one like `arch: {target.example}`")
    card = reference_cards.card_for(vendor.title, target, arch)
    if missing := " and ".join(sorted({"warp_size", "total_memory"} - card.keys())):
        raise KernreproError(f"vendor {vendor.name!r} gives no {missing} for {arch}: add to its `compile.properties`")
    return target, card


def probe_compiler(stack: Stack, vendor: Vendor, guest: Guest) -> tuple[ProbedStack, wire.Survey]:
    """Return how to run a case on the stack, and the guest's survey of it."""
    (target, card), arch = target_of(stack), stack.arch or ""
    machine = _inspect_sdk(vendor, target.loader, arch, guest) if target.uses_sdk else None
    build, found = survey(stack, vendor, guest, machine)
    _require_files(stack, vendor, target.requires, build)
    if machine:
        sdk = read_facts(vendor, facts_of(vendor, machine, found)).sdk
        driver = _loaders_version(target.loader, arch, machine)
        build = replace(build, sdk=sdk if machine["root"] else sdk or "", driver=driver)

    every_env = (each.compile.env for each in vendors.every() if each.compile)
    unset = {*_UNSET, *(name for env in every_env for name, value in env.items() if value is None)}
    own = {name: value and value.replace("{arch}", arch) for name, value in target.env.items()}
    env = {**(machine["env"] if machine else {}), **dict.fromkeys(unset), **own}
    switches = {name: value for name, value in build.switches.items() if name not in {*unset, *own}}
    loader = words_of(target.loader.command) if target.loader and build.driver else ()
    hooks = _hooks(stack, vendor, target, card, loader)
    return ProbedStack(replace(build, arch=arch, switches=switches), env, hooks), found


def _inspect_sdk(vendor: Vendor, loader: Loader | None, arch: str, guest: Guest) -> wire.Machine:
    """Find the SDK as on a device, and ask the loader too."""
    if loader:
        files = (*vendor.files, *filter(None, [loader.version_file]))
        vendor = replace(vendor, tools=(*vendor.tools, loader.version, _for_arch(loader, arch)), files=files)
    return inspect_machine(vendor, guest)


def _for_arch(loader: Loader, arch: str) -> tuple[str, ...]:
    return tuple(word.replace("{arch}", arch) for word in words_of(loader.knows))


def _loaders_version(loader: Loader | None, arch: str, machine: wire.Machine) -> str:
    """Return "" unless the stack has a loader that knows the architecture."""
    if not (loader and find(ANY_VERSION, machine["tools"].get(tool_key(_for_arch(loader, arch))))):
        return ""
    said = machine["files"].get(loader.version_file), machine["tools"].get(tool_key(loader.version))
    return find(ANY_VERSION, *said) or "unknown"


def _require_files(stack: Stack, vendor: Vendor, globs: Sequence[str], build: Build) -> None:
    """Refuse a stack whose SDK is missing, since the backend would fail for want of it in every case."""
    names = [name.removeprefix(wire.SUPPORT) for name in build.compilers]
    if missing := [glob for glob in globs if not any(fnmatchcase(name, glob) for name in names)]:
        remedy = f"set {vendor.sdk.variables[0]} to the SDK's folder, or " if vendor.sdk.variables else ""
        raise KernreproError(
            f"stack {stack.name!r} lacks {', '.join(missing)}, which {vendor.title}'s Triton needs: "
            f"{remedy}give the stack the vendor's own `python` or `launcher`"
        )


def _hooks(stack: Stack, vendor: Vendor, target: Compile, card: Properties, loader: Sequence[str]) -> wire.Hooks:
    arch = stack.arch or ""
    fields: dict[str, Any] = {"arch": int(arch) if arch.isdigit() else arch, "warp_size": card["warp_size"]}
    for glob, more in target.target_fields.items():
        fields.update(more if fnmatchcase(arch, glob) else {})
    if vendor.torch_device == "cpu":  # as on its hardware, a script that asks for a GPU gets the processor
        device = presented.device_settings(
            stack, "cuda", reference_cards.INTERPRETED, {**reference_cards.INTERPRETERS_CARD, **card}, [vendor]
        )
    else:
        device = presented.device_settings(stack, vendor.torch_device, target, card, [vendor])
    compiling: wire.CompileTarget = {
        "card": device["card"],
        "vendor": vendor.name,
        "arch": arch,
        "label": vendor.arch_label(arch),
        "configs": stack.configs,
        "memory": stack.memory,
        "backend": target.backend,
        "target": target.target,
        "target_class": target.target_class,
        "target_fields": fields,
        "triton_driver": vendor.triton_driver,
        "driver_answers": dict(target.driver_answers),
        "driver_methods": target.driver_methods,
        "torch_attributes": dict(target.torch_attributes),
        "loader": loader,
        "resources": dict(target.resources),
        "adapters": [name for name, glob in target.adapters.items() if fnmatchcase(arch, glob)],
    }
    return {"device": device, **presented.redirect_hook(vendor), "compiling": compiling}
