"""Notices, without reading any file, that a stack's packages or compilers are no longer those that were surveyed."""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from collections import Counter
from typing import Iterable

from .. import wire
from ..common.files import names_in
from . import checkouts

_METADATA = (".dist-info", ".egg-info")
_QUIET_SECONDS = 0.3
_MOST_WAITS = 20


def take(folders: Iterable[str], trees: Iterable[str]) -> wire.Snapshot:
    listings = {folder: names_in(folder) for folder in folders}
    modules = Counter(name.partition(".")[0] for names in listings.values() for name in names)
    return {
        "folders": {folder: _checksum(_key_files(folder, names, modules)) for folder, names in listings.items()},
        "trees": {tree: _checksum(checkouts.code_files(tree)) for tree in trees},
    }


def changed(snapshot: wire.Snapshot) -> str:
    """Return a path that has changed since the snapshot, or "". An installer at work is given time to finish."""
    now = take(**snapshot)
    paths = [path for kind, checksums in now.items() for path in checksums if checksums[path] != snapshot[kind][path]]
    for _ in range(_MOST_WAITS if paths else 0):
        time.sleep(_QUIET_SECONDS)
        before, now = now, take(**snapshot)
        if now == before:
            break
    return paths[0] if paths else ""


def _key_files(folder: str, names: list[str], modules: Counter[str]) -> Iterable[str]:
    """Yield one file of each package and distribution in a folder, which an installer is sure to replace.

    A loose script that hides no module is left out, since people save such files in their project during a run.
    """
    has_distributions = any(name.endswith(_METADATA) for name in names)
    for name in names:
        if name.endswith(_METADATA):
            yield f"{folder}/{name}/{'METADATA' if name.endswith('.dist-info') else 'PKG-INFO'}"
        elif name.isidentifier():
            yield f"{folder}/{name}/__init__.py"
        elif name.endswith((".py", ".so", ".pth")) and (has_distributions or modules[name.partition(".")[0]] > 1):
            yield f"{folder}/{name}"


def _checksum(files: Iterable[str]) -> str:
    stamps = []
    for file in files:
        with contextlib.suppress(OSError):
            stat = os.stat(file)
            stamps.append((file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return hashlib.sha256(ascii(stamps).encode()).hexdigest()[:16]
