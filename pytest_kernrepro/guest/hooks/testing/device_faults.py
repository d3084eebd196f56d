"""Finds a fault that a test has left on the device, where the next test would meet it."""

from __future__ import annotations

import inspect
import os
import re
import sys
from typing import Any

_CATCHES = re.compile(r"[rR]aises|\bexcept\b|\bsuppress\b")


def pending() -> str:
    """Wait for the device, and return the first line of its error, or ""."""
    device = getattr(sys.modules.get("torch"), os.environ.get("KERNREPRO_DEVICE", ""), None)
    if os.environ.get("KERNREPRO_MODE") != "device" or not getattr(device, "is_initialized", bool)():
        return ""
    try:
        device.synchronize()  # type: ignore[union-attr]
    except Exception as error:
        return str(error).strip().partition("\n")[0][:200] or type(error).__name__
    return ""


def may_expect_one(item: Any) -> bool:
    """Return whether the test catches exceptions, and so may have caused the fault on purpose."""
    try:
        return bool(_CATCHES.search(inspect.getsource(item.function)))
    except (AttributeError, OSError, TypeError):
        return True
