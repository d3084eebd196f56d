"""Copies result files, with their texts and IR, into another results folder."""

from __future__ import annotations

import os
import zlib
from pathlib import Path

from pytest_kernrepro.files.text import write_atomic
from pytest_kernrepro.history.folder import result_files


def copy_in(source: Path, folder: Path) -> list[str]:
    """Add a results folder, or one result file, to `folder`. Return the names that its files have there."""
    if source.is_dir():
        files = [source / name for name in result_files(source)]
    else:
        files = [source] if source.is_file() and source.suffix == ".jsonl" else []
    root = folder.resolve()
    inside = {file: file.resolve().relative_to(root) for file in files if file.resolve().is_relative_to(root)}
    outside = [file for file in files if file not in inside]
    # Texts go first, so that an interrupted merge leaves no result without its log.
    for place in {file.parent for file in outside}:
        _copy_new(place / "texts", folder / "texts")
        _copy_new(place / "ir", folder / "ir")
    return [*map(str, inside.values()), *(_copy_run(file, folder) for file in outside)]


def _copy_new(source: Path, target: Path) -> None:
    for place, _, names in os.walk(source):
        for path in (Path(place, name) for name in names):
            copy = target / path.relative_to(source)
            if path.is_file() and not path.is_symlink() and not copy.exists():
                write_atomic(copy, path.read_bytes())


def _copy_run(file: Path, folder: Path) -> str:
    """Copy a result file and return its name. A longer copy replaces a shorter one; another run gets a new name."""
    data, target = file.read_bytes(), folder / file.name
    if target.exists():
        present = target.read_bytes()
        if present.startswith(data):
            return target.name
        if not data.startswith(present):
            target = target.with_stem(f"{target.stem}-{zlib.crc32(data):08x}")
    write_atomic(target, data)
    return target.name
