"""Hashes compiler binaries, which are too large to read on every run."""

from __future__ import annotations

import base64
import contextlib
import glob
import hashlib
import os
import re
from typing import Iterable

from ..common.files import cache_folder, text


def fingerprints(paths: Iterable[str]) -> dict[str, str]:
    """Return the start of each readable file's SHA-256."""
    records: dict[str, str] = {}
    found = {}
    for path in paths:
        with contextlib.suppress(OSError):
            stat = os.stat(path)
            found[path] = (_recorded(path, stat, records) or _remembered(path, stat))[:16]
    return found


def _recorded(path: str, stat: os.stat_result, records: dict[str, str]) -> str:
    """Return the hash in a wheel's RECORD, if the file has not been touched since that was installed."""
    place = re.fullmatch(r"(.*)/((triton|torch|jaxlib|jax_plugins|pypto)/.*)", path)
    if not place or stat.st_size < 1 << 20:
        return ""
    for record in glob.glob(f"{glob.escape(place[1])}/*{place[3][:3]}*.dist-info/RECORD"):
        if record not in records:
            records[record] = text(record)
        row = re.search(rf"{re.escape(place[2])},sha256=([\w-]{{43}}),{stat.st_size}$", records[record], re.M)
        if row and stat.st_ctime_ns <= os.stat(record).st_ctime_ns:
            return base64.urlsafe_b64decode(row[1] + "=").hex()
    return ""


def _remembered(path: str, stat: os.stat_result) -> str:
    if stat.st_size < 1 << 20:
        return _hash(path)
    state = repr((path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    try:
        memo = os.path.join(cache_folder(), "hashes", hashlib.sha256(state.encode()).hexdigest()[:32])
    except OSError:
        return _hash(path)
    known = text(memo)
    if len(known) != 64:  # absent, or half written by another run
        known = _hash(path)
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(memo), exist_ok=True)
            with open(memo, "w") as file:
                file.write(known)
    return known


def _hash(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()
