"""From the devices that a framework sees to the ones that cases may lease."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_kernrepro.vendors.base import Device, Listed, Vendor


@dataclass(frozen=True)
class VisibleDevice:
    """A visible device, placed among the machine's."""

    device: Device
    names: tuple[str, ...]  # what `devices:` may call it, the usual name first
    key: str
    env: Mapping[str, str]  # makes it the only visible one


def seats(
    vendor: Vendor, devices: Sequence[Device], listed: Sequence[Listed], env: Mapping[str, str]
) -> list[VisibleDevice]:
    mask = _entries(next((env[name] for name in vendor.masks if env.get(name)), ""))
    outer = _entries(env.get(vendor.outer_mask, ""))
    if not vendor.masks or (mask and len(mask) < len(devices)):  # an entry such as MetaX's "S0" holds several
        whole = ",".join(mask) or "0"
        return [VisibleDevice(devices[0], (whole,), f"{vendor.name}-{whole}", {})]
    placed = []
    for index, device in enumerate(devices):
        entry = mask[index] if mask else str(index)
        name = outer[int(entry)] if entry.isdigit() and int(entry) < len(outer) else entry
        position, card = _place(name, listed)
        key = name if name.startswith("MIG-") else _identifier(device, devices, card, listed) or position
        names = tuple(dict.fromkeys((name, position, *([card.id] if card and card.id else []))))
        alone = dict.fromkeys(vendor.masks, entry) if len(devices) > 1 else {}
        placed.append(VisibleDevice(device, names, f"{vendor.name}-{key.removeprefix('GPU-')}", alone))
    return placed


def _entries(mask: str) -> list[str]:
    return [entry.strip() for entry in mask.split(",") if entry.strip()]


def _place(name: str, listed: Sequence[Listed]) -> tuple[str, Listed | None]:
    """The index on the machine of a mask's entry, which may be the start of a UUID."""
    for index, card in enumerate(listed):
        if name == str(index) if name.isdigit() else card.id.startswith(name):
            return str(index), card
    return name, None


def _identifier(device: Device, devices: Sequence[Device], card: Listed | None, listed: Sequence[Listed]) -> str:
    """The tool's, which every framework shares. But CUDA may order cards otherwise, so a UUID that both know wins."""
    own = _unique(device.uuid, [other.uuid for other in devices])
    if card is None or (own and any(own in other.id for other in listed)):
        return own
    return _unique(card.id, [other.id for other in listed]) or own


def _unique(identifier: str, everyones: Sequence[str]) -> str:
    """Some stacks give every card the same UUID, or one of zeros."""
    return identifier if everyones.count(identifier) == 1 and re.search("[1-9a-fA-F]", identifier) else ""
