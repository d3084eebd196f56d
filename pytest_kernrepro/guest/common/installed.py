"""Finds what is installed for this Python, without importing any of it."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from importlib.machinery import ModuleSpec
from typing import NamedTuple

from ..wire import canonical
from .files import names_in, text


class Distribution(NamedTuple):
    version: str
    info: str  # its .dist-info or .egg-info


def distributions() -> dict[str, Distribution]:
    """Return the distributions by canonical name. As with imports, the first on `sys.path` hides the others."""
    found: dict[str, Distribution] = {}
    for folder in filter(os.path.isdir, sys.path):
        for info in metadata_in(folder):
            head = text(f"{info}/METADATA", 4096) or text(f"{info}/PKG-INFO", 4096) or text(info, 4096)
            name, version = (re.search(rf"^{key}: *(\S+)", head, re.M) for key in ("Name", "Version"))
            if name and version:
                found.setdefault(canonical(name[1]), Distribution(version[1], info))
    return dict(sorted(found.items()))


def metadata_in(folder: str) -> list[str]:
    """Return a folder's metadata paths, newest first, since an interrupted upgrade leaves the old one behind."""
    names = [name for name in names_in(folder) if name.endswith((".dist-info", ".egg-info", "EGG-INFO"))]
    paths = [os.path.join(folder, name) for name in names if not name.startswith("~")]
    return sorted(filter(os.path.exists, paths), key=os.path.getmtime, reverse=True)


def recorded_sources(info: str) -> dict[str, str]:
    """Return the hash that a distribution's RECORD gives for each Python file of its packages, by relative path."""
    return dict(re.findall(r"^(?!bin/)(\w[^,\n]*\.py),sha256=([\w-]{43})", text(os.path.join(info, "RECORD")), re.M))


def spec(module: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None


def folders(package: str) -> list[str]:
    """Return the folders from which a top-level package would be imported."""
    found = spec(package)
    return list(found.submodule_search_locations or ()) if found else []


def provides(installed: dict[str, Distribution]) -> dict[str, str]:
    """Return Triton's own version, if the module comes from elsewhere than the distribution `triton`."""
    for folder in folders("triton")[:1]:
        literal = re.search(r"^__version__\s*=\s*['\"](.+?)['\"]", text(os.path.join(folder, "__init__.py")), re.M)
        if literal and not _comes_from_triton(installed, os.path.dirname(folder), literal[1]):
            return {"triton": literal[1]}
    return {}


def _comes_from_triton(installed: dict[str, Distribution], site: str, literal: str) -> bool:
    own = installed.get("triton")
    if own is None:
        return False
    owners = [
        dist
        for name, dist in installed.items()
        if re.search("triton|flagtree", name)
        and os.path.dirname(dist.info) == site
        and "\ntriton/__init__.py," in "\n" + text(os.path.join(dist.info, "RECORD"))
    ]
    if owners:  # forks install over each other, and the last one stays
        return max(owners, key=lambda dist: os.path.getmtime(dist.info)) == own
    return os.path.dirname(own.info) == site or own.version.startswith(literal)  # the latter is an editable install
