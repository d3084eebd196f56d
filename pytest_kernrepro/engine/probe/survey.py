"""Finds the part of a build that needs no device: its Python, packages, SDK, compilers and switches."""

from collections.abc import Sequence
from dataclasses import asdict

from pytest_kernrepro import vendors
from pytest_kernrepro.engine.client import Guest
from pytest_kernrepro.guest import wire
from pytest_kernrepro.model import Build, KernreproError, Stack
from pytest_kernrepro.vendors import Facts, Reading, Vendor, switches


def inspect_machine(vendor: Vendor, guest: Guest, *, run_tools: bool = True) -> wire.Machine:
    """Find the vendor's SDK, and read its files and management tools."""
    return guest.probes().inspect_machine(asdict(vendor.sdk), vendor.files, vendor.commands if run_tools else {})


def facts_of(vendor: Vendor, machine: wire.Machine, found: wire.Survey) -> Facts:
    """Return the facts that need no device."""
    root = machine["root"]
    variables = {**found["env"], **dict.fromkeys(vendor.sdk.variables[:1] if root else (), root)}
    return Facts(found["packages"], variables, machine["files"], machine["tools"], sdk_root=root)


def read_facts(vendor: Vendor, facts: Facts) -> Reading:
    """Call the vendor's `read`, which may be somebody else's code and must not take the other stacks down."""
    try:
        reading = vendor.read(facts)
        if not isinstance(reading, Reading):
            raise TypeError(f"it must return a Reading, not {type(reading).__name__}")
    except Exception as error:
        raise KernreproError(f"the `read` of vendor {vendor.name!r} failed ({error!r}): repair its module") from None
    return reading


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
