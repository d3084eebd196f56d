"""Names vendors, cards and builds as a visitor knows them. A vendor that is only in the results keeps its own name."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_kernrepro import vendors
from pytest_kernrepro.history import components
from pytest_kernrepro.model import Build, Condition
from pytest_kernrepro.rules import conditions, versions

#: What people call each architecture and its best-known cards, besides the one card that a vendor's file has for it.
_KNOWN_AS = {
    "nvidia": {
        "50": "Maxwell",
        "52": "Maxwell GeForce GTX 970 980",
        "60": "Pascal",
        "61": "Pascal GeForce GTX 1050 1060 1070 1080 Ti Tesla P4",
        "70": "Volta Titan V",
        "75": "Turing GeForce GTX 1650 1660 RTX 2060 2070 2080 Ti",
        "80": "Ampere A30 A800",
        "86": "Ampere A40 A6000 GeForce RTX 3060 3070 3080 3090 Ti",
        "89": "Ada Lovelace L4 L20 GeForce RTX 4060 4070 4080 4090",
        "90": "Hopper H20 H200 H800 GH200",
        "100": "Blackwell GB200",
        "103": "Blackwell GB300",
        "120": "Blackwell GeForce RTX 5070 5080",
    },
    "amd": {
        "gfx908": "CDNA",
        "gfx90a": "CDNA2 MI250X",
        "gfx942": "CDNA3 MI300A MI325X",
        "gfx950": "CDNA4 MI350X",
        "gfx1030": "RDNA2 Radeon RX 6800 6900 XT",
        "gfx1100": "RDNA3 Radeon RX 7900 XTX W7900",
        "gfx1200": "RDNA4 Radeon RX 9060 XT",
        "gfx1201": "RDNA4 Radeon RX 9070 XT",
    },
    "intel": {
        "pvc": "Ponte Vecchio Data Center GPU Max 1100 1550",
        "dg2": "Alchemist Arc A750 A770",
        "bmg": "Battlemage Arc B570 B580",
    },
}


@functools.cache
def _vendor(name: str) -> vendors.Vendor:
    return next((each for each in vendors.every() if each.name == name), None) or vendors.Vendor(name, name)


def title(vendor: str) -> str:
    return _vendor(vendor).title


def spellings(vendor: str) -> list[str]:
    return list(dict.fromkeys((vendor, title(vendor).lower(), *_vendor(vendor).aliases)))


def chinese_name(vendor: str) -> str:
    return next((alias for alias in _vendor(vendor).aliases if not alias.isascii()), "")


def torch_device(vendor: str) -> str:
    return _vendor(vendor).torch_device


def card(build: Build) -> str:
    """Return the build's device, or the architecture that it compiles for."""
    return build.device or (arch_label(build.vendor, build.arch) if build.arch else "")


def arch_label(vendor: str, arch: str) -> str:
    return _vendor(vendor).arch_label(arch)


def label(build: Build) -> str:
    """Return the hardware and the main versions, in words that need no translation."""
    vendor = title(build.vendor)
    text = components.label(replace(build, vendor=vendor, mode="device", device=card(build) or "?"))
    return text.removeprefix(f"{vendor} ") if card(build).startswith(vendor) else text


def order(build: Build) -> tuple[object, ...]:
    """Return a key that puts one vendor's builds in the order of their hardware, and then of their versions."""
    facts = (build.arch, build.device, build.sdk, *map(build.version, ("triton", "torch", "jax")), build.driver)
    return tuple(versions.key(fact or "") for fact in facts)


def names_of(vendor: str, arch: str) -> Iterator[str]:
    """Yield the ways in which people name an architecture and its cards."""
    arch = conditions.arch_name(arch)
    written, target = arch_label(vendor, arch), _vendor(vendor).compile
    yield from (written, written.replace("_", ""), _KNOWN_AS.get(vendor, {}).get(arch, ""))
    yield str(target.cards.get(arch, {}).get("name", "")) if target else ""
    yield f"compute capability {arch[:-1]}.{arch[-1]}" if arch.isdigit() else ""


def architectures(vendor: str, limits: Sequence[Condition]) -> list[str]:
    """Return the vendor's known architectures that the `arch` of each of these conditions admits."""
    target = _vendor(vendor).compile
    return [
        arch
        for arch in (target.cards if target else ())
        if all(any(conditions.accepts("arch", each, arch) for each in limit.get("arch", ("*",))) for limit in limits)
    ]
