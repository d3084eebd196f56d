"""What is installed for this Python, found without importing any of it."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from importlib.machinery import ModuleSpec
from typing import NamedTuple


class Distribution(NamedTuple):
    version: str
    info: str  # its .dist-info or .egg-info


def distributions() -> dict[str, Distribution]:
    """By canonical name. As with imports, the first on `sys.path` hides the others."""
    found: dict[str, Distribution] = {}
    for folder in filter(os.path.isdir, sys.path):
        for info in infos(folder):
            head = _head(info)
            name, version = (re.search(rf"^{key}: *(\S+)", head, re.M) for key in ("Name", "Version"))
            if name and version:
                found.setdefault(re.sub(r"[-_.]+", "-", name[1]).lower(), Distribution(version[1], info))
    return dict(sorted(found.items()))


def infos(folder: str) -> list[str]:
    """Newest first: an interrupted upgrade leaves the old one behind."""
    try:
        names = sorted(name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info", "EGG-INFO")))
    except OSError:
        return []
    paths = [os.path.join(folder, name) for name in names if not name.startswith("~")]
    return sorted(filter(os.path.exists, paths), key=os.path.getmtime, reverse=True)


def _head(info: str) -> str:
    return text(os.path.join(info, "METADATA"), 4096) or text(os.path.join(info, "PKG-INFO"), 4096) or text(info, 4096)


def text(path: str, limit: int = -1) -> str:
    """Empty if it cannot be read."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read(limit)
    except OSError:
        return ""


def recorded_sources(info: str) -> dict[str, str]:
    """The hash that a distribution's RECORD gives for each Python file of its packages, by relative path."""
    return dict(re.findall(r"^(?!bin/)(\w[^,\n]*\.py),sha256=([\w-]{43})", text(os.path.join(info, "RECORD")), re.M))


def spec(module: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None


def folders(package: str) -> list[str]:
    """Where a top-level package would be imported from."""
    found = spec(package)
    return list(found.submodule_search_locations or ()) if found else []


def provides(installed: dict[str, Distribution]) -> dict[str, str]:
    """Triton's own version, where the module comes from elsewhere than the distribution `triton`."""
    for folder in folders("triton")[:1]:
        literal = re.search(r"^__version__\s*=\s*['\"](.+?)['\"]", text(os.path.join(folder, "__init__.py")), re.M)
        if literal and not _is_from(installed, os.path.dirname(folder), literal[1]):
            return {"triton": literal[1]}
    return {}


def _is_from(installed: dict[str, Distribution], site: str, literal: str) -> bool:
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
