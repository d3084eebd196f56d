"""Tells whose devices a framework sees. Several vendors pose as CUDA or ROCm, so every vendor's marker is tried."""

import re
from collections.abc import Mapping, Sequence

from pytest_kernrepro import vendors
from pytest_kernrepro.vendors.base import Device, Listed, Vendor


def ranked() -> list[Vendor]:
    """Return the vendors in the order in which to try their markers: those that others imitate come last."""
    return sorted(vendors.claimants(), key=lambda vendor: vendor.imitated)


def owner(marks: Sequence[str]) -> Vendor | None:
    """Return the vendor that the marks point to."""
    return next((vendor for vendor in ranked() if any(re.search(vendor.marker, mark) for mark in marks)), None)


def marks_of(packages: Mapping[str, str], pattern: str) -> list[str]:
    """Return the marks of matching distributions, whose versions have a suffix that `__version__` may lack."""
    return [f"{name} {version}" for name, version in packages.items() if re.fullmatch(pattern, name)]


def torch_marks(packages: Mapping[str, str]) -> list[str]:
    """Return the marks of torch, and of the distributions that would make it another vendor's."""
    names = ["torch", *(name for vendor in vendors.claimants() for name in vendor.marker_packages)]
    return marks_of(packages, "|".join(map(re.escape, names)))


def builder(packages: Mapping[str, str]) -> Vendor | None:
    """Return the vendor for which torch, Triton or JAX was built, if their versions tell."""
    return owner([*torch_marks(packages), *marks_of(packages, "jax.*|.*triton.*|flagtree")])


def is_listed_by_tool(vendor: Vendor, device: Device, listed: Sequence[Listed]) -> bool:
    """Whether the vendor's tool lists a device, which is enough when the device shows no vendor's mark."""
    return any(not vendor.imitated or card.name == device.name for card in listed)
