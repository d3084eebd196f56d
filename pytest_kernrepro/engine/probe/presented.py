"""Chooses the hooks that let a script written for a GPU run on a stack that has another device, or none."""

from __future__ import annotations

from typing import Any

from pytest_kernrepro import vendors
from pytest_kernrepro.engine.jobs import Hooks
from pytest_kernrepro.model import Stack
from pytest_kernrepro.vendors import reference_cards


def hooks(stack: Stack) -> Hooks:
    kind = vendors.get(stack.vendor).torch_device
    redirect = {} if kind in ("cuda", "cpu") else {"redirect": {"device": kind}}
    if stack.mode == "device" and kind != "cpu":
        return redirect
    device = _device_settings(stack)
    if stack.mode == "compile":
        target = {"vendor": stack.vendor, "arch": stack.arch, "configs": stack.configs}
        return {"device": device, **redirect, "compiling": {**device, **target}}
    return {"device": device, **({"interpreting": device} if stack.mode == "interpret" else {})}


def _device_settings(stack: Stack) -> dict[str, Any]:
    compile_only = stack.mode == "compile"
    card = reference_cards.card_for(stack.vendor, stack.arch or "") if compile_only else None
    own = {name: value if name == "name" else int(value) for name, value in stack.properties.items()}
    # A compile stack has its own vendor's device alone. The processor stands in for anybody's.
    offered = [vendors.get(stack.vendor)] if compile_only else vendors.every()
    return {
        "kind": offered[0].torch_device if compile_only else "cuda",
        "mode": stack.mode,
        "properties": {**(card or reference_cards.interpreters_card()), **own},
        "extensions": {vendor.torch_device: vendor.extension for vendor in offered if vendor.extension},
        "tools": sorted({tool.split()[0] for vendor in offered for tool in vendor.tools}),
    }
