"""Tells the launches with which an autotuner times its configurations from those that the script asked for."""

from __future__ import annotations

import functools
import threading
from typing import Any

from . import imports
from .patch import wrap

_thread = threading.local()


@functools.lru_cache(maxsize=None)
def watch() -> None:
    imports.after("triton.runtime.autotuner", lambda module: wrap(module.Autotuner, "_bench", _try, optional=True))


def is_running() -> bool:
    return getattr(_thread, "in_trial", False)


def _try(bench: Any, /, *args: Any, **kwargs: Any) -> Any:
    before, _thread.in_trial = is_running(), True
    try:
        return bench(*args, **kwargs)
    finally:
        _thread.in_trial = before
