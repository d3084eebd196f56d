"""Chooses the hooks that let a script written for a GPU run on a stack that has another device, or none."""

from collections.abc import Sequence

from pytest_kernrepro import vendors
from pytest_kernrepro.guest.wire import DeviceSettings, Hooks
from pytest_kernrepro.model import Stack
from pytest_kernrepro.vendors.base import Compile, Properties, Vendor
from pytest_kernrepro.vendors.reference_cards import INTERPRETED, INTERPRETERS_CARD


def redirect_hook(vendor: Vendor) -> Hooks:
    return (
        {} if vendor.torch_device in ("cuda", "cpu") else {"redirect": {"device": vendor.torch_device, "always": False}}
    )


def processor_hooks(stack: Stack) -> Hooks:
    """Return the hooks for a stack that runs kernels on the processor, which stands in for any vendor's device."""
    device = device_settings(stack, "cuda", INTERPRETED, INTERPRETERS_CARD, vendors.every())
    return {"device": device, "interpreting": device["card"]} if stack.mode == "interpret" else {"device": device}


def device_settings(
    stack: Stack, kind: str, target: Compile, card: Properties, offered: Sequence[Vendor]
) -> DeviceSettings:
    """Return the settings that present the card as a torch device of that kind, and the `offered` vendors' too."""
    own = {name: value if name == "name" else int(value) for name, value in stack.properties.items()}
    extended = [vendor for vendor in offered if vendor.extension and vendor.torch_device not in ("cuda", "cpu")]
    return {
        "card": {"kind": kind, "properties": {**card, **own}, "torch_version": dict(target.torch_version)},
        "mode": stack.mode,
        "extensions": {vendor.torch_device: vendor.extension for vendor in extended},
        "answers": {vendor.extension: dict(vendor.extension_answers) for vendor in extended},
        "tools": sorted({words[0] for vendor in offered for words in vendor.commands.values()}),
        "libraries": [name for vendor in vendors.every() if vendor.compile for name in vendor.compile.libraries],
        "in_command": False,
    }
