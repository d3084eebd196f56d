"""Reads files and folders that may be missing or may vanish meanwhile, as those under /proc do."""

from __future__ import annotations

import contextlib
import os
from typing import Mapping

from ..wire import DRIVER_CACHES

_CACHES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "CUDA_CACHE_PATH")
_CACHES_IF_SET = ("JAX_COMPILATION_CACHE_DIR",)


def text(path: str, limit: int = -1) -> str:
    """Return a file's text, or "" if it cannot be read."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read(limit)
    except OSError:
        return ""


def replace(path: str, data: bytes) -> None:
    """Write a file so that another process finds either all of it, or what was there before."""
    scratch = f"{path}.{os.getpid()}"
    with open(scratch, "wb") as file:
        file.write(data)
    os.replace(scratch, path)


def names_in(folder: str) -> list[str]:
    """Return a folder's sorted entries, or none if it cannot be listed."""
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def size_of(folder: str) -> int:
    """Return the bytes that a folder takes on its disk."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                total += os.lstat(os.path.join(parent, name)).st_blocks * 512
    return total


def cache_folder() -> str:
    """Return where this machine keeps the things that outlive a run."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.abspath(os.environ.get("KERNREPRO_CACHE") or os.path.join(home, "kernrepro"))


def empty_caches(folder: str, env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that move the compilers' caches of this environment into a new folder."""
    names = [*_CACHES, *(name for name in _CACHES_IF_SET if name in env)]
    drivers = dict.fromkeys(env.get(DRIVER_CACHES, "").split(), folder)  # a driver may not make a folder of its own
    return {**{name: os.path.join(folder, name.lower()) for name in names}, **drivers}
