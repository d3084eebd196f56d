"""Marks the last place in a test's start-up from which forks are as good as new processes.

Importing a library and its tests can take many seconds, which every test that runs alone would spend again. So a
parent may run such a job up to this place, and fork the process of each of the file's tests from there.
"""

from __future__ import annotations

import os
from typing import Any, Callable

from . import imports
from .patch import wrap

#: In such a parent: serves the agent, and returns only in its children.
_serve: Callable[[], None] | None = None


def expect(serve: Callable[[], None]) -> None:
    """Call `serve` at the checkpoint, which comes early if torch is about to open a device."""
    global _serve
    _serve = serve
    if os.environ.get("KERNREPRO_MODE") == "device":
        imports.after("torch", _watch_device)


def kept_folder(case_folder: str, parent: int) -> str:
    """Return where the parent with this process id keeps the case folder as it was at the checkpoint."""
    return f"{case_folder}-checkpoint-{parent}"


def reach() -> None:
    global _serve
    serve, _serve = _serve, None
    if serve:
        serve()


def _watch_device(torch: Any) -> None:
    names = [f"_{os.environ.get('KERNREPRO_DEVICE')}_{name}" for name in ("getDeviceCount", "init")]
    originals = {name: getattr(torch._C, name) for name in names if hasattr(getattr(torch, "_C", None), name)}

    def before_opening(function: Any, /, *args: Any) -> Any:
        vars(torch._C).update(originals)
        reach()
        return function(*args)

    for name in originals:
        wrap(torch._C, name, before_opening)
