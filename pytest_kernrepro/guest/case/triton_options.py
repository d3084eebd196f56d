"""Asks Triton which launch options there are."""

from __future__ import annotations

import importlib
from typing import Any


def backend_defaults(target: Any = None, **given: Any) -> dict[str, Any]:
    """Return the launch options for a target, by default the driver's. Unusual internals give none."""
    try:
        driver = importlib.import_module("triton.runtime").driver
        # Triton 2 has no `active`, and asking compile mode's driver for what it lacks spoils the run.
        target = target or (driver.active if "active" in dir(driver) else driver).get_current_target()
        make = getattr(importlib.import_module("triton.compiler.compiler"), "make_backend", None)
        backend = (make or importlib.import_module("triton.compiler.backends.cuda").CUDABackend)(target)
        return dict(vars(backend.parse_options(given)))
    except Exception:  # the launch is about to ask the same, and fails by itself if it must
        return {}
