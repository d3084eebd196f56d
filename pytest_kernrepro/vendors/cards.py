"""Matches the devices that a framework sees with the machine's cards, so that cases can lease them."""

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


def visible_devices(
    vendor: Vendor, devices: Sequence[Device], listed: Sequence[Listed], env: Mapping[str, str]
) -> list[VisibleDevice]:
    mask = _mask_entries(next((env[name] for name in vendor.masks if env.get(name)), ""))
    outer = _mask_entries(env.get(vendor.outer_mask, ""))
    if not vendor.masks or (mask and len(mask) < len(devices)):  # an entry such as MetaX's "S0" holds several
        whole = ",".join(mask) or "0"
        return [VisibleDevice(devices[0], (whole,), f"{vendor.name}-{whole}", {})]
    placed = []
    for index, device in enumerate(devices):
        entry = mask[index] if mask else str(index)
        name = outer[int(entry)] if entry.isdigit() and int(entry) < len(outer) else entry
        position, card = _find_card(name, listed)
        key = name if name.startswith("MIG-") else _identifier(device, devices, card, listed) or position
        names = tuple(dict.fromkeys((name, position, *([card.id] if card and card.id else []))))
        alone = dict.fromkeys(vendor.masks, entry) if len(devices) > 1 else {}
        placed.append(VisibleDevice(device, names, f"{vendor.name}-{key.removeprefix('GPU-')}", alone))
    return placed


def overruled_masks(vendor: Vendor, env: Mapping[str, str]) -> dict[str, str]:
    """Return a new value for each mask that contradicts the first. Then it does not matter which the driver obeys."""
    given = [name for name in vendor.masks if env.get(name)]
    return {name: env[given[0]] for name in given if _mask_entries(env[name]) != _mask_entries(env[given[0]])}


def _mask_entries(mask: str) -> list[str]:
    return [entry.strip() for entry in mask.split(",") if entry.strip()]


def _find_card(name: str, listed: Sequence[Listed]) -> tuple[str, Listed | None]:
    """Return the index on the machine and the card for a mask's entry, which may be the start of a UUID."""
    for index, card in enumerate(listed):
        if name == str(index) if name.isdigit() else card.id.startswith(name):
            return str(index), card
    return name, None


def _identifier(device: Device, devices: Sequence[Device], card: Listed | None, listed: Sequence[Listed]) -> str:
    """Prefer the tool's id, which frameworks share. CUDA may order cards otherwise, so a UUID that both know wins."""
    own = _if_unique(device.uuid, [other.uuid for other in devices])
    if card is None or (own and any(own in other.id for other in listed)):
        return own
    return _if_unique(card.id, [other.id for other in listed]) or own


def _if_unique(identifier: str, all_identifiers: Sequence[str]) -> str:
    """Return "" for a useless identifier: some stacks give every card the same UUID, or one of zeros."""
    return identifier if all_identifiers.count(identifier) == 1 and re.search("[1-9a-fA-F]", identifier) else ""
