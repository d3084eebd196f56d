"""Finds the part of a build that needs no device: its Python, packages, SDK, compilers and switches."""

from collections.abc import Sequence
from dataclasses import asdict

from pytest_kernrepro import vendors
from pytest_kernrepro.engine.client import Guest
from pytest_kernrepro.guest import wire
from pytest_kernrepro.model import Build, Stack
from pytest_kernrepro.vendors import Vendor, switches


def inspect_machine(vendor: Vendor, guest: Guest, *, run_tools: bool = True) -> wire.Machine:
    """Find the vendor's SDK, and read its files and management tools."""
    return guest.probes().inspect_machine(asdict(vendor.sdk), vendor.files, vendor.commands if run_tools else {})


def survey(
    stack: Stack, vendor: Vendor, guest: Guest, machine: wire.Machine | None = None
) -> tuple[Build, wire.Survey]:
    """Return the part of a build that needs no device, and the guest's whole answer.

    The vendor's own compilers count only with a `machine`, which says where its SDK is.
    """

    def located(globs: Sequence[str]) -> list[str]:
        root = machine["root"] if machine else ""
        return [glob.replace("{sdk}", root) for glob in globs if machine and (root or "{sdk}" not in glob)]

    masks = [name for each in vendors.every() for name in each.masks]
    variables = [*switches.patterns(vendor), *masks, vendor.outer_mask, *vendor.sdk.variables]
    links_kernels = stack.mode != "interpret" and vendor.name != "cpu"
    probes = guest.probes(env=machine["env"] if machine else {}, timeout=300)
    found = probes.survey(
        variables, located(vendor.compilers), located(vendor.support_files) if links_kernels else None
    )
    build = Build(
        stack.vendor,
        stack.mode,
        python=found["python"],
        packages=found["packages"],
        provides=found["provides"],
        compilers=found["compilers"],
        switches=switches.switches(found["env"], vendor),
        details=found["details"],
    )
    return build, found
