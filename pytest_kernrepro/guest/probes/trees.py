"""Answers questions about a project's files on a stack's own machine."""

from __future__ import annotations

import hashlib
import os
from typing import Mapping, Sequence

from ..common.files import names_in

_MOST_FILES = 50_000


def holds_files(root: str, digests: Mapping[str, str]) -> bool:
    """Return whether each of these files lies under the root, with that SHA-256."""
    try:
        return all(hashlib.sha256(_read(os.path.join(root, name))).hexdigest() == digests[name] for name in digests)
    except OSError:
        return False


def project_files(path: str, configs: Sequence[str], limit: int) -> dict[str, str] | None:
    """Return by absolute path the Python and `configs` files of the project that holds `path`, if that exists.

    Return None if they are more than `limit` bytes.
    """
    if not os.path.exists(path):
        return {}
    folder = root = path if os.path.isdir(path) else os.path.dirname(path)
    while set(configs).isdisjoint(names_in(root)) and root != "/":
        root = os.path.dirname(root)
    found: dict[str, str] = {}
    searched = 0
    for parent, folders, names in os.walk(folder if root == "/" else root):
        # Hidden folders and environments are left out, unless the tests lie in one.
        hidden = [name for name in folders if name[0] == "." or os.path.exists(f"{parent}/{name}/pyvenv.cfg")]
        folders[:] = [name for name in folders if name not in hidden or f"{folder}/".startswith(f"{parent}/{name}/")]
        searched += len(names)
        for file in (os.path.join(parent, name) for name in names if name.endswith(".py") or name in configs):
            if os.path.isfile(file) and os.access(file, os.R_OK):
                found[file] = _read(file).decode("utf-8", "surrogateescape")
                limit -= len(found[file])
        if limit < 0 or searched > _MOST_FILES:
            return None
    return found


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
