"""Finds out what a stack holds, and how to run a case on it."""

from dataclasses import replace

from pytest_kernrepro import vendors
from pytest_kernrepro.engine.client import Guest
from pytest_kernrepro.engine.jobs import ProbedStack
from pytest_kernrepro.engine.probe import presented
from pytest_kernrepro.engine.probe.survey import inspect_machine, survey
from pytest_kernrepro.guest import wire
from pytest_kernrepro.model import Build, KernreproError, Stack
from pytest_kernrepro.vendors import Vendor, identity

#: Keeps a run that needs no device off the machine's accelerators.
_ON_CPU = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": "", "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}


def probe(stack: Stack, guest: Guest) -> ProbedStack:
    """Return the stack's build, and how to run on it. Raise `KernreproError` if its vendor's hardware is absent."""
    vendor = vendors.get(stack.vendor)
    if stack.mode == "device" and vendor.name != "cpu":
        from pytest_kernrepro.engine.probe.hardware import probe_device

        return probe_device(stack, vendor, guest)
    env = {
        "KERNREPRO_DEVICE": vendor.torch_device if stack.mode == "compile" else "cpu",
        "KERNREPRO_MODE": stack.mode,
        "TRITON_INTERPRET": "1" if stack.mode == "interpret" else None,
        **_ON_CPU,
    }
    if stack.mode == "compile":
        from pytest_kernrepro.engine.probe.compile import probe_compiler

        probed, found = probe_compiler(stack, vendor, guest)
    else:
        build, found = survey(stack, vendor, guest)
        _require_vendors_packages(stack, vendor, build)
        build = replace(build, device=found["processor"], arch=found["machine"])
        probed = ProbedStack(build, hooks=presented.processor_hooks(stack))
    switches = {name: value for name, value in probed.build.switches.items() if name not in env}
    build = replace(probed.build, switches=switches, properties=stack.properties)
    extensions = probed.hooks["device"]["extensions"].values()
    if installed := [name for name in extensions if wire.canonical(name) in build.packages]:
        env[wire.REPLACED_PACKAGES] = " ".join(installed)
    return replace(probed, build=build, env={**_for_vendors_packages(build, found, guest), **env, **probed.env})


def _for_vendors_packages(build: Build, found: wire.Survey, guest: Guest) -> dict[str, str]:
    """Return what a vendor's torch and Triton need in order to load, and to leave its cards alone.

    Other vendors' masks are emptied only if they are set, since libraries take the variable as a sign of its vendor.
    """
    builder = identity.builder(build.packages)
    masks = [name for each in vendors.every() for name in each.masks if each is builder or name in found["env"]]
    sdk = inspect_machine(builder, guest, run_tools=False)["env"] if builder and builder.sdk.folders else {}
    return {**sdk, **dict.fromkeys(masks, "")}


def _require_vendors_packages(stack: Stack, vendor: Vendor, build: Build) -> None:
    """Refuse an interpreter stack without its vendor's packages, since its results are filed under that vendor."""
    if vendor.name == "cpu":
        return
    builder = identity.builder(build.packages)
    extended = vendor.extension.replace("_", "-") in build.packages
    if not (extended or (builder.name == vendor.name if builder else vendor.imitated)):
        raise KernreproError(
            f"stack {stack.name!r} has no torch, Triton or JAX built for {vendor.title}: "
            "point `python` at the vendor's, or use `vendor: cpu`"
        )
