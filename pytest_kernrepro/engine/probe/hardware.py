"""Probes a stack that runs on a vendor's device."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import cast

from pytest_kernrepro import vendors
from pytest_kernrepro.engine.client import Guest
from pytest_kernrepro.engine.jobs import Card, Env, Hooks, ProbedStack
from pytest_kernrepro.engine.probe import presented
from pytest_kernrepro.engine.probe.survey import facts_of, inspect_machine, read_facts, survey
from pytest_kernrepro.guest import wire
from pytest_kernrepro.model import Build, KernreproError, Stack
from pytest_kernrepro.vendors import Reading, Vendor, cards, identity
from pytest_kernrepro.vendors.base import Device

#: The key in `Build.details` of what `doctor` should pass on, one remark a line.
WARNINGS = "warnings"

_IMPORTED_TO_ASK = {"torch": ("torch",), "triton": ("torch", "triton"), "jax": ()}
_HEALTH_CHECKS = {
    "torch": "import {imports}\nx = torch.arange(256, dtype=torch.float32).to({device!r})\n"
    "assert (x + x).sum().item() == 65280, 'the device cannot add'\n",
    "jax": "import jax\nassert jax.default_backend() != 'cpu', 'JAX has no device'\n"
    "assert int(jax.device_put(65280)) == 65280, 'the device cannot hold a number'\n",
}


@dataclass(frozen=True)
class FrameworkView:
    framework: str
    devices: tuple[Device, ...] = ()
    marks: tuple[str, ...] = ()
    attributes: Mapping[str, str] = field(default_factory=dict)
    problem: str = ""


def probe_device(stack: Stack, vendor: Vendor, guest: Guest) -> ProbedStack:
    machine = inspect_machine(vendor, guest)
    build, found = survey(stack, vendor, guest, machine)
    if vendor.processors and found["machine"] not in vendor.processors:
        raise KernreproError(
            f"stack {stack.name!r} has no {vendor.title}: looked for a {' or '.join(vendor.processors)} processor, "
            f"but this one is {found['machine']}"
        )
    masks = cards.overruled_masks(vendor, found["env"])
    env = {**machine["env"], **masks, **_cache_variables(stack, vendor)}
    env.update(KERNREPRO_DEVICE=vendor.torch_device, KERNREPRO_MODE="device")
    if "XLA_PYTHON_CLIENT_PREALLOCATE" not in found["env"]:  # or JAX takes 75% of a card that others may be using
        env["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

    views = _ask_frameworks(vendor, guest, env, build, found["modules"])
    view = views[-1] if views else FrameworkView("")
    facts = replace(facts_of(vendor, machine, found), attributes=view.attributes, devices=view.devices)
    reading = read_facts(vendor, facts)
    if reason := wrong_vendor_reason(vendor, views, reading, found["env"]):
        raise KernreproError(f"stack {stack.name!r} has no {vendor.title}: looked for {vendor.looks_for}, but {reason}")
    if found["env"].get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes", "y"):
        raise KernreproError(
            f"stack {stack.name!r} has TRITON_INTERPRET set, so its kernels would run on the CPU "
            f"and not on {vendor.title}: unset it"
        )

    visible = cards.visible_devices(vendor, view.devices, reading.listed, found["env"])
    visible, left_out = _devices_to_lease(stack, visible)
    device = visible[0].device
    hung = [f"`{tool}` did not answer: look for a hung driver in `dmesg`" for tool in machine["hung"]]
    overruled = [f"{name} names other cards than the first mask, and is overruled: set them alike" for name in masks]
    tool = next(iter(vendor.commands), "")
    details = {
        **build.details,
        **reading.details,
        "smi": strip_private_details(machine["tools"].get(tool, "")),
        WARNINGS: "\n".join([*hung, *reading.warnings, *left_out, *overruled]),
    }
    build = replace(
        build,
        device=device.name or None,
        arch=reading.arch or device.arch or None,
        sdk=reading.sdk,
        driver=reading.driver,
        details={name: value for name, value in details.items() if value},
    )
    leased = tuple(Card(card.names[0], card.key, card.env) for card in visible)
    imports = ", ".join(filter(None, ["torch", vendor.extension]))
    health_check = _HEALTH_CHECKS.get(view.framework, "").format(imports=imports, device=vendor.torch_device)
    return ProbedStack(build, env, _hooks(stack, vendor, build, view), leased, health_check)


def _cache_variables(stack: Stack, vendor: Vendor) -> dict[str, str]:
    """Tell the guest what must not outlive a case, and what may. A cache that the stack's `env` places is kept."""
    lists = {
        wire.DRIVER_CACHES: [name for name in vendor.caches if name not in stack.env],
        wire.LAUNCHER_FILES: list(vendor.helpers),
        wire.DRIVER_START: list(vendor.driver_start) if wire.DRIVER_START not in stack.env else [],
    }
    return {variable: " ".join(words) for variable, words in lists.items() if words}


def _ask_frameworks(vendor: Vendor, guest: Guest, env: Env, build: Build, modules: list[str]) -> list[FrameworkView]:
    """Ask one framework after another, until one sees a device."""
    wanted = [name for other in vendors.claimants() for name in other.attributes]
    questions: dict[str, Callable[[wire.Probes], wire.Devices]] = (
        {"triton": lambda probes: probes.triton_devices(vendor.triton_driver)}
        if vendor.triton_driver
        else {
            "torch": lambda probes: probes.torch_devices(vendor.torch_device, vendor.extension, wanted),
            "jax": lambda probes: probes.jax_devices(),
        }
    )
    views = []
    for framework in filter(modules.__contains__, questions):
        # The first case's parent goes on from these imports, and a suite may not want Triton loaded so early.
        imports = [name for name in _IMPORTED_TO_ASK[framework] if name in modules]
        try:
            answer = questions[framework](guest.probes(imports=imports, env=env, timeout=180))
        except KernreproError as error:
            answer = {"devices": [], "problem": str(error).strip().splitlines()[-1]}
        devices = tuple(Device(**device) for device in answer["devices"])
        pattern = "jax.*" if framework == "jax" else framework
        is_torch = framework == "torch"
        marks = identity.torch_marks(build.packages) if is_torch else identity.marks_of(build.packages, pattern)
        marks += [*answer.get("marks", ()), *(device.name for device in devices)]
        attributes, problem = answer.get("attributes", {}), answer.get("problem", "")
        views.append(FrameworkView(framework, devices, tuple(marks), attributes, problem))
        if devices:
            break
    return views


def wrong_vendor_reason(vendor: Vendor, views: list[FrameworkView], reading: Reading, env: Mapping[str, str]) -> str:
    """Return why this is not the vendor's hardware, or "" if it is."""
    if not views:
        return f"its Python has {'no Triton' if vendor.triton_driver else 'neither torch nor JAX'}"
    last = views[-1]
    if not last.devices:
        masks = [f"{name}={env[name]!r}" for name in (vendor.outer_mask, *vendor.masks, "JAX_PLATFORMS") if name in env]
        return " and ".join(map(no_device_reason, views)) + (f" (with {', '.join(masks)})" if masks else "")
    owner = identity.owner(last.marks)
    if owner.name == vendor.name if owner else identity.is_listed_by_tool(vendor, last.devices[0], reading.listed):
        return ""
    whose = f"which belongs to {owner.title}" if owner else "which shows no known vendor's mark"
    return f"{_framework_release(last)} sees {last.devices[0].name!r}, {whose}"


def _framework_release(view: FrameworkView) -> str:
    return next((mark for mark in view.marks if mark.startswith(f"{view.framework} ")), view.framework).strip()


def no_device_reason(view: FrameworkView) -> str:
    problem = " ".join(view.problem.split())[:300].rstrip(".")
    return f"{_framework_release(view)} sees no such device" + (f" ({problem})" if problem else "")


def _devices_to_lease(stack: Stack, visible: list[cards.VisibleDevice]) -> tuple[list[cards.VisibleDevice], list[str]]:
    """Return the devices that cases may lease, and a remark on each of the others that the user may miss."""
    wanted = [card for card in visible if not stack.devices or set(card.names) & set(stack.devices)]
    if not wanted:
        raise KernreproError(
            f"stack {stack.name!r} may use the devices {', '.join(stack.devices)}, but only "
            f"{', '.join(card.names[0] for card in visible)} can be seen: change its `devices` or the mask"
        )
    model = wanted[0].device.name  # a build has one model of card
    remarks = [
        f"card {card.names[0]} ({card.device.name}) is another model and is left out: give it a stack with `devices`"
        for card in wanted
        if card.device.name != model
    ]
    unseen = [name for name in stack.devices if not any(name in card.names for card in visible)]
    remarks += [f"device {name} cannot be seen and is left out: check the mask" for name in unseen]
    return [card for card in wanted if card.device.name == model], remarks


def strip_private_details(screen: str) -> str:
    """Return a tool's output without others' processes, and without the cards' unique ids."""
    return re.sub(r'(?<=GPU-)[0-9a-f-]{36}|(?<="Unique ID": ")\w+', "...", without_processes(screen)).strip("\n")


def without_processes(screen: str) -> str:
    return re.split(r"(?m)^\|.*\b(?:Process|PID\b)", screen)[0]


def _hooks(stack: Stack, vendor: Vendor, build: Build, view: FrameworkView) -> Hooks:
    guard: wire.DeviceGuardSettings = {
        "title": vendor.title,
        "device": vendor.torch_device,
        "extension": vendor.extension,
        "triton_driver": vendor.triton_driver,
        "torch_is_blind": view.framework == "jax",
        "markers": [(each.title, each.marker) for each in identity.ranked()],
        "jax_marks": identity.marks_of(build.packages, "jax.*"),
    }
    device = presented.processor_hooks(stack) if vendor.torch_device == "cpu" else presented.redirect_hook(vendor)
    return {"device_guard": guard, **cast(Hooks, {name: {} for name in vendor.hooks}), **device}
