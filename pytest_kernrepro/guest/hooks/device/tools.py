"""Notices a script or a library that looks for the device behind torch's back, by a vendor's tool or driver.

Those are not presented. If the case then fails before it launches a kernel, their absence may be the cause.
"""

from __future__ import annotations

import ctypes
import functools
import os
import re
import shutil
import subprocess
import sys
from typing import Any, Collection

from ...case import giveup
from ...case.patch import wrap

#: These look too, and do without.
_FRAMEWORKS = ("torch", "triton", "jax", "jaxlib", "jax_plugins")
_PASSED_THROUGH = (__name__.partition(".")[0], "subprocess", "ctypes", "os", "shutil")

_missed: set[str] = set()


def adapt(tools: Collection[str], libraries: Collection[str]) -> None:
    """Watch for the `tools` that list the vendors' cards, and for the `libraries` of their drivers."""
    watch = functools.partial(_look_for, tools, shutil.which)
    for owner, name in (subprocess.Popen, "_execute_child"), (os, "system"), (shutil, "which"):
        wrap(owner, name, watch)
    wrap(ctypes.CDLL, "__init__", functools.partial(_load, libraries))


def _look_for(tools: Collection[str], which: Any, real: Any, /, *args: Any, **kwargs: Any) -> Any:
    for word in re.findall(r"[\w-]+", str([arg for arg in args[:2] if not isinstance(arg, subprocess.Popen)])):
        if word in tools and not which(word):
            _note_missing(word)
    return real(*args, **kwargs)


def _load(libraries: Collection[str], load: Any, /, *args: Any, **kwargs: Any) -> None:
    try:
        load(*args, **kwargs)
    except OSError as error:
        for driver in [name for name in libraries if name in str(error)][:1]:
            _note_missing(driver)
        raise


def _note_missing(what: str) -> None:
    frame = sys._getframe()
    while frame.f_back and _package(frame) in _PASSED_THROUGH:
        frame = frame.f_back
    if _package(frame) not in _FRAMEWORKS:
        _missed.add(what)
        giveup.error_if_it_fails(
            f"it failed after looking for {', '.join(sorted(_missed))}, which this stack lacks "
            "because it has no device: if a library chooses its vendor that way, name the vendor in the stack's `env`"
        )


def _package(frame: Any) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
