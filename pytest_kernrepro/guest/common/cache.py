"""Where things that outlive a run are kept, on the machine that runs the cases."""

from __future__ import annotations

import os


def folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.abspath(os.environ.get("KERNREPRO_CACHE") or os.path.join(home, "kernrepro"))


def size_of(path: str) -> int:
    """The bytes that a folder takes on its disk. Files may come and go meanwhile."""
    total = 0
    for parent, _, names in os.walk(path):
        for name in names:
            try:
                total += os.lstat(os.path.join(parent, name)).st_blocks * 512
            except OSError:
                continue
    return total
