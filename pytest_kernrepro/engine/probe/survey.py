"""Finds the part of a build that needs no device: its Python, packages, compilers and switches."""

from collections.abc import Sequence
from typing import Any

from pytest_kernrepro.engine.client import Guest
from pytest_kernrepro.engine.jobs import Env
from pytest_kernrepro.model import Build, Stack
from pytest_kernrepro.vendors import Vendor, switches


def survey(
    stack: Stack, vendor: Vendor, guest: Guest, env: Env, compilers: Sequence[str] = ()
) -> tuple[Build, dict[str, Any]]:
    """Return the part of a build that needs no device, and the guest's whole answer."""
    variables = [*switches.patterns(vendor), *vendor.masks, vendor.outer_mask, *vendor.sdk.variables]
    found = guest.call("survey.survey", env=env, timeout=300, variables=variables, compilers=list(compilers))
    facts = {name: found[name] for name in ("python", "packages", "provides", "compilers", "details")}
    return Build(stack.vendor, stack.mode, switches=switches.switches(found["env"], vendor), **facts), found
