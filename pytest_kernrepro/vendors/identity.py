"""Tells whose devices a framework sees. Several vendors pose as CUDA or ROCm, so every vendor's marker is tried."""

import re
from collections.abc import Iterable, Mapping, Sequence

from pytest_kernrepro.vendors.base import Device, Listed, Vendor

#: These vendors pose as CUDA too, and have no module here.
_UNSUPPORTED = (("T-Head", r"\+ppu|^PPU\b"),)


def markers(everyone: Iterable[Vendor]) -> list[tuple[str, str]]:
    """Return the vendors' titles and markers, in the order in which to try them."""
    ranked = [(vendor.imitated, vendor.title, vendor.marker) for vendor in everyone]
    ranked += [(False, title, marker) for title, marker in _UNSUPPORTED]
    return [(title, marker) for _, title, marker in sorted(ranked, key=lambda row: row[0])]


def owner(marks: Sequence[str], everyone: Iterable[Vendor]) -> str | None:
    """Return the title of the vendor that the marks point to."""
    return next((title for title, marker in markers(everyone) if any(re.search(marker, m) for m in marks)), None)


def marks_of(packages: Mapping[str, str], pattern: str) -> list[str]:
    """Return the marks of matching distributions, whose versions have a suffix that `__version__` may lack."""
    return [f"{name} {version}" for name, version in packages.items() if re.fullmatch(pattern, name)]


def is_listed_by_tool(vendor: Vendor, device: Device, listed: Sequence[Listed]) -> bool:
    """Whether the vendor's tool lists a device, which is enough when the device shows no vendor's mark."""
    return any(not vendor.imitated or card.name == device.name for card in listed)
