"""Caches what `scan` found in each file.

Each entry depends on one file alone and is checked against it, so files may come, go and grow in any order, and
the cache may be deleted, damaged or copied from another folder. It is replaced whole, so it needs no lock.
It is JSON followed by packed columns: as JSON, a million results' numbers would make `status` about 40% slower.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import sys
import zlib
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pytest_kernrepro import __version__
from pytest_kernrepro.files.text import write_atomic
from pytest_kernrepro.history import lines
from pytest_kernrepro.history.records import BuildSummary, ResultBatch, RunShard, State
from pytest_kernrepro.history.scan import scan
from pytest_kernrepro.model import KernreproError

_LAYOUT = f"kernrepro index 8 {__version__} {sys.byteorder}".encode()


@dataclass(frozen=True)
class Scanned:
    """What `scan` found in one file, and how to tell that it is still the same file."""

    stamp: list[int]  # its size, and the times of its last changes
    checksum: int
    shards: list[RunShard]
    problems: list[str]
    converted: bool = False  # it is not stored as UTF-8 with line feeds


def read(folder: Path, files: Iterable[str]) -> tuple[list[State], dict[str, Scanned]]:
    """Return every state that the files' batches refer to, and what was found in each file."""
    path = folder / ".cache" / "index"
    known, cached = _load(path)
    states = {state: number for number, state in enumerate(known)}
    found = {}
    for file in files:
        try:
            found[file] = _refresh(os.path.join(folder, file), file, cached.get(file), states)
        except OSError as error:
            found[file] = Scanned([0], 0, [], [f"it cannot be read: {error.strerror}"])
    if found != cached:
        with contextlib.suppress(OSError, KernreproError):  # a read-only folder is only slower
            for target, data in ((path.with_name(".gitignore"), b"*\n"), (path, _dump(list(states), found))):
                if not target.is_symlink():
                    write_atomic(target, data)
    return list(states), found


def _refresh(path: str, file: str, old: Scanned | None, states: dict[State, int]) -> Scanned:
    status = os.stat(path)
    stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    if old and old.stamp == stamp:
        return old
    data = Path(path).read_bytes()
    checksum = zlib.crc32(data)
    if old and (old.stamp[0], old.checksum) == (stamp[0], checksum):  # a checkout or a copy changes only the times
        return replace(old, stamp=stamp)
    content = lines.as_utf8(data)
    return Scanned(stamp, checksum, *scan(file, io.BytesIO(content), states), content != data)


def _dump(states: list[State], found: dict[str, Scanned]) -> bytes:
    columns: list[bytes] = []

    def plain(value: Any) -> Any:
        if isinstance(value, array):
            columns.append(value.tobytes())
            return [value.typecode, len(columns[-1])]
        return vars(value)

    body = b"".join([json.dumps([states, found], default=plain).encode(), b"\n", *columns])
    return b"%s %d\n%s" % (_LAYOUT, zlib.crc32(body), body)


def _load(path: Path) -> tuple[list[State], dict[str, Scanned]]:
    try:
        head, _, body = path.read_bytes().partition(b"\n")
        if head != b"%s %d" % (_LAYOUT, zlib.crc32(body)):
            return [], {}
        text, _, columns = body.partition(b"\n")
        states, files = json.loads(text)
        return [State(*state) for state in states], dict(_revive(files, columns))
    except (OSError, ValueError, TypeError, KeyError):
        return [], {}


def _revive(files: dict[str, Any], columns: bytes) -> Iterator[tuple[str, Scanned]]:
    position = 0

    def column(typecode: str, size: int) -> array[int]:
        nonlocal position
        position += size
        return array(typecode, columns[position - size : position])

    def batch(data: dict[str, Any]) -> ResultBatch:
        return ResultBatch(**{**data, "states": column(*data["states"]), "offsets": column(*data["offsets"])})

    def shard(data: dict[str, Any]) -> RunShard:
        k_of_n = data["k_of_n"] and tuple(data["k_of_n"])
        builds = {id: BuildSummary(*summary) for id, summary in data["builds"].items()}
        return RunShard(**{**data, "k_of_n": k_of_n, "builds": builds, "batches": tuple(map(batch, data["batches"]))})

    for file, data in files.items():
        yield file, Scanned(**{**data, "shards": [shard(each) for each in data["shards"]]})
