"""Asks a framework which devices it can use. This wakes the driver, so it must not run in a warm parent."""

from __future__ import annotations

import contextlib
import functools
import importlib
import warnings
from typing import Any, Sequence

from .. import wire
from ..hooks import device_guard


def torch_devices(device: str, extension: str, attributes: Sequence[str]) -> wire.Devices:
    torch: Any = importlib.import_module("torch")
    names = [f"torch.version.{name}" for name in dir(getattr(torch, "version", None)) if not name.startswith("_")]
    values = {name: _attribute(torch, name) for name in (*names, *attributes)}
    known = {name: str(value) for name, value in values.items() if value}
    found: wire.Devices = {
        "marks": [f"torch {getattr(torch, '__version__', '')}", *known],
        "attributes": known,
        "devices": [],
    }
    with warnings.catch_warnings(record=True) as warned:  # torch reports a bad driver as a warning
        try:
            if extension:
                importlib.import_module(extension)
            api = getattr(torch, device, None)
            count = api.device_count() if api and api.is_available() else 0
            devices = [_describe(api, index, known) for index in range(count)]
        except Exception as error:
            return {**found, "problem": f"{type(error).__name__}: {error}"}
    if devices:
        return {**found, "marks": [*found["marks"], f"torch.{device}"], "devices": devices}
    return {**found, "problem": str(warned[-1].message) if warned else ""}


def _attribute(torch: Any, name: str) -> Any:
    return functools.reduce(lambda parent, part: getattr(parent, part, None), name.split(".")[1:], torch)


def _describe(api: Any, index: int, attributes: dict[str, str]) -> dict[str, str]:
    properties, capability = None, None
    with contextlib.suppress(Exception):  # forks of torch leave out one or the other
        properties = api.get_device_properties(index)
        capability = f"{properties.major}{properties.minor}"
    with contextlib.suppress(Exception):
        capability = capability or "{:d}{:d}".format(*api.get_device_capability(index))
    gfx = str(getattr(properties, "gcnArchName", "")).partition(":")[0]  # NVIDIA's torch puts the card's name here
    if getattr(properties, "driver_version", None):
        attributes["device.driver_version"] = str(getattr(properties, "driver_version", None))
    return {
        "name": str(getattr(properties, "name", "") or api.get_device_name(index)).strip(),
        "arch": gfx if gfx.startswith("gfx") else capability or str(getattr(properties, "architecture", "")),
        "uuid": str(getattr(properties, "uuid", "")),
    }


def jax_devices() -> wire.Devices:
    jax: Any = importlib.import_module("jax")
    try:
        devices = [device for device in jax.local_devices() if device.platform != "cpu"]
    except Exception as error:
        return {"devices": [], "problem": f"{type(error).__name__}: {error}"}
    version = getattr(getattr(devices[0], "client", None), "platform_version", "") if devices else ""
    return {
        "attributes": {"jax.platform_version": str(version)},
        "devices": [
            {"name": device.device_kind, "arch": str(getattr(device, "compute_capability", "")).replace(".", "")}
            for device in devices
        ],
    }


def triton_devices(driver: str) -> wire.Devices:
    """Ask the driver of a backend whose device is the processor, which nothing else can identify."""
    try:
        arch = str(device_guard.activate_driver(driver, importlib.import_module("triton")).get_current_target().arch)
    except Exception as error:
        return {"devices": [], "problem": f"{type(error).__name__}: {error}"}
    return {"devices": [{"name": arch, "arch": arch}]}
