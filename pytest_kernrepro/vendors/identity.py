"""Whose devices a framework sees. Several vendors pose as CUDA or ROCm, so the question is never left to one."""

import re
from collections.abc import Iterable, Mapping, Sequence

from pytest_kernrepro.vendors.base import Device, Listed, Vendor

#: Poses as CUDA too, and has no module here.
_STRANGERS = (("T-Head", r"\+ppu|^PPU\b"),)


def markers(everyone: Iterable[Vendor]) -> list[tuple[str, str]]:
    """Titles and markers, in the order in which to try them."""
    ranked = [(vendor.imitated, vendor.title, vendor.marker) for vendor in everyone]
    ranked += [(False, title, marker) for title, marker in _STRANGERS]
    return [(title, marker) for _, title, marker in sorted(ranked, key=lambda row: row[0])]


def owner(marks: Sequence[str], everyone: Iterable[Vendor]) -> str | None:
    """The title of the vendor that the marks point to."""
    return next((title for title, marker in markers(everyone) if any(re.search(marker, m) for m in marks)), None)


def marks_of(packages: Mapping[str, str], prefix: str) -> list[str]:
    """A module's `__version__` may lack the vendor's suffix; its distribution's has it."""
    return [f"{name} {version}" for name, version in packages.items() if re.fullmatch(prefix, name)]


def vouches(vendor: Vendor, device: Device, listed: Sequence[Listed]) -> bool:
    """Whether the management tool makes up for a device without any vendor's mark."""
    return any(not vendor.imitated or card.name == device.name for card in listed)
