"""Installs a stack's `packages` into an overlay: a folder in the cache that comes first on its Python's path.

What the stack's Python already satisfies is borrowed from it, so that an overlay never brings a second
torch. An overlay is good for as long as the borrowed versions stay. It gets its name by a rename, once
it is whole.
"""

from __future__ import annotations

import fcntl
import glob
import hashlib
import json
import os
import re
import select
import shutil
import sys
import sysconfig
from typing import Any, Sequence

from .. import wire
from . import leases, pip, secrets
from .channel import Channel, RequestError
from .files import cache_folder, size_of

_MANIFEST = "kernrepro.json"


def _folder() -> str:
    return os.path.join(cache_folder(), "packages")


def _hash(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:12]


def activate(channel: Channel, requirements: list[str], scratch: str) -> str:
    """Put the overlay on the path of every later case, installing it first if need be. Return its folder."""
    site = _provide(channel, requirements, scratch)
    for name, entry in (("PYTHONPATH", site), ("PATH", os.path.join(site, "bin"))):
        os.environ[name] = ":".join(filter(None, [entry, os.environ.get(name)]))
    return site


def borrow(requirements: list[str], scratch: str) -> str:
    """Return the folder of an overlay for one case's process to import from. It is no part of the stack's build."""
    return _provide(_NoHost(), requirements, scratch)


class _NoHost(Channel):
    """Stands in for the channel in a case's process, which has nobody to tell of its progress."""

    def __init__(self) -> None:
        pass

    def send(self, message: wire.Message) -> None:
        pass

    def wait(self, descriptors: Sequence[int], timeout: float) -> list[int]:
        return select.select(descriptors, [], [], timeout)[0]


def _provide(channel: Channel, requirements: list[str], scratch: str) -> str:
    files = [(os.path.getsize(path), os.path.getmtime(path)) for path in requirements if os.path.isfile(path)]
    abi = [sys.implementation.cache_tag, getattr(sys, "abiflags", ""), sysconfig.get_platform()]
    stem = os.path.join(_folder(), _hash([abi, sorted(requirements), files]))
    os.makedirs(_folder(), exist_ok=True)
    if os.access(_folder(), os.W_OK):
        _lock(channel, stem + ".use", fcntl.LOCK_SH)  # held to the end, against `kernrepro cache clear`
    overlay = _find(stem)
    if overlay is None:
        installing = _lock(channel, stem + ".install", fcntl.LOCK_EX)
        try:
            overlay = _find(stem) or _install(channel, requirements, stem, scratch)
        finally:
            os.close(installing)
    return os.path.join(overlay, "site-packages")


def _lock(channel: Channel, path: str, kind: int) -> int:
    descriptor = leases.try_lock(path, kind)
    if descriptor is None:
        channel.send({"progress": "waiting for another run that is installing the same packages"})
    while descriptor is None:
        channel.wait([], 0.2)
        descriptor = leases.try_lock(path, kind)
    return descriptor


def _manifest(overlay: str) -> dict[str, Any] | None:
    try:
        with open(os.path.join(overlay, _MANIFEST)) as file:
            return dict(json.load(file))
    except (OSError, ValueError):
        return None


def _find(stem: str) -> str | None:
    for overlay in sorted(glob.glob(glob.escape(stem) + "-*")):
        manifest = _manifest(overlay)
        if manifest and all(_installed_version(name) == version for name, version in manifest["borrowed"].items()):
            return overlay
    return None


def _installed_version(name: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _name(requirement: str) -> str:
    return wire.canonical(re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0])


def _install(channel: Channel, requirements: list[str], stem: str, scratch: str) -> str:
    partial = stem + ".partial"
    shutil.rmtree(partial, ignore_errors=True)
    os.makedirs(os.path.join(partial, "site-packages"))
    try:
        channel.send({"progress": secrets.redact(f"installing {' '.join(requirements)}", os.environ)})
        plan = pip.resolve(channel, requirements, scratch)
        if plan:
            pip.install(channel, plan, os.path.join(partial, "site-packages"), scratch)
        needed = requirements + [need for item in plan for need in item["metadata"].get("requires_dist", [])]
        names = {_name(need) for need in needed if "extra ==" not in need}
        names -= {"", *(_name(item["metadata"]["name"]) for item in plan)}
        borrowed = {name: _installed_version(name) for name in names if _installed_version(name)}
        manifest = {
            "packages": [secrets.redact(requirement, os.environ) for requirement in requirements],
            "python": ".".join(map(str, sys.version_info[:2])),
            "borrowed": borrowed,
        }
        with open(os.path.join(partial, _MANIFEST), "w") as file:
            json.dump(manifest, file)
        overlay = f"{stem}-{_hash(borrowed)}"
        shutil.rmtree(overlay, ignore_errors=True)  # one that has lost its manifest
        os.rename(partial, overlay)
        return overlay
    except OSError as error:
        raise RequestError(f"cannot install into {_folder()}: {error}; point KERNREPRO_CACHE elsewhere") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def cached_overlays(clear: list[str] | None) -> list[dict[str, Any]]:
    """Describe each overlay, and remove those with an id or package in `clear`. An empty `clear` removes all."""
    entries = []
    for overlay in sorted(filter(os.path.isdir, glob.glob(os.path.join(glob.escape(_folder()), "*")))):
        manifest = _manifest(overlay) or {}
        name, packages = os.path.basename(overlay), manifest.get("packages", [])
        entry = {"id": name, "packages": packages, "python": manifest.get("python", ""), "path": overlay}
        entry.update(bytes=size_of(overlay), state="ready" if manifest else "unfinished")
        if clear is not None and (not clear or {name, *packages, *map(_name, packages)} & set(clear)):
            entry["state"] = "removed" if _remove(overlay) else "in use"
        entries.append(entry)
    return entries


def _remove(overlay: str) -> bool:
    stem = os.path.join(_folder(), re.split(r"[-.]", os.path.basename(overlay))[0])
    descriptor = leases.try_lock(stem + ".use", fcntl.LOCK_EX)
    if descriptor is None:
        return False
    if _manifest(overlay):  # first, so that half an overlay is never taken for a whole one
        os.unlink(os.path.join(overlay, _MANIFEST))
    shutil.rmtree(overlay)
    os.close(descriptor)
    return True
