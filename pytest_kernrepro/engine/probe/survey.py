"""Finds the part of a build that needs no device: its Python, packages, compilers and switches."""

from collections.abc import Sequence

from pytest_kernrepro.engine.client import Guest
from pytest_kernrepro.engine.jobs import Env
from pytest_kernrepro.guest import wire
from pytest_kernrepro.model import Build, Stack
from pytest_kernrepro.vendors import Vendor, switches


def survey(
    stack: Stack, vendor: Vendor, guest: Guest, env: Env, compilers: Sequence[str] = ()
) -> tuple[Build, wire.Survey]:
    """Return the part of a build that needs no device, and the guest's whole answer."""
    variables = [*switches.patterns(vendor), *vendor.masks, vendor.outer_mask, *vendor.sdk.variables]
    found = guest.probes(env=env, timeout=300).survey(variables, compilers)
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
