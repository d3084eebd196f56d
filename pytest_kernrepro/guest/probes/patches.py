"""Finds installed packages whose Python files were edited in place, so that they are no longer their release."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import os
from typing import Collection

from ..common import installed
from ..wire import PATCHED
from . import checkouts


def hashes(distributions: dict[str, installed.Distribution], compilers: Collection[str]) -> dict[str, str]:
    """Return a hash of each patched distribution's edits, under a name such as "patched triton".

    In `site-packages` only the `compilers` are looked at: all of it is too many files for a network disk.
    """
    found = {}
    for name, (_, info) in distributions.items():
        if name in compilers or not checkouts.is_installation(info):
            edits = _edits(info)
            if edits:
                found[f"{PATCHED} {name}"] = hashlib.sha256(json.dumps(edits).encode()).hexdigest()[:16]
    return found


def _edits(info: str) -> list[tuple[str, str]]:
    """Return the path and hash of each file that was written after the installation, and that no RECORD lists so."""
    folder, edits = os.path.dirname(info), []
    recorded = installed.recorded_sources(info)
    installed_at = os.stat(os.path.join(info, "RECORD")).st_mtime_ns if recorded else 0
    for name, expected in sorted(recorded.items()):
        path = os.path.join(folder, name)
        with contextlib.suppress(OSError):
            if os.stat(path).st_mtime_ns > installed_at:
                with open(path, "rb") as file:
                    actual = base64.urlsafe_b64encode(hashlib.sha256(file.read()).digest()).decode().rstrip("=")
                if actual != expected:
                    edits.append((name, actual))
    # A fork that was installed over it has a version of its own.
    others = [installed.recorded_sources(other) for other in installed.metadata_in(folder)] if edits else []
    return [(name, actual) for name, actual in edits if all(other.get(name) != actual for other in others)]
