"""Names what the host and the guest say to each other."""

from __future__ import annotations

import importlib
from types import ModuleType

#: The module of each probe, and of each hook whose module is not `hooks.NAME`.
MODULES = {
    "adapt": "hooks.device_guard",
    "devices": "probes.devices",
    "machine": "probes.machine",
    "packages": "common.packages",
    "releases": "probes.releases",
    "survey": "probes.survey",
    "whoami": "probes.whoami",
}


def module_of(name: str) -> ModuleType:
    """Import the hook or probe that the host has named."""
    return importlib.import_module("." + MODULES.get(name, f"hooks.{name}"), __package__)
