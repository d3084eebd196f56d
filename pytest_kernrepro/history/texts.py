"""Stores each source and log once under `texts/`, named by its content."""

from __future__ import annotations

import re
from pathlib import Path

from pytest_kernrepro.files.text import write_atomic
from pytest_kernrepro.model import digest

#: The fields of an observation whose text may be stored here.
LONG_FIELDS = ("log", "message", "where")
_NAME = re.compile(r"[0-9a-f]{16}")
_INCIDENTAL = re.compile(
    r"""
      \b0x0{0,6}[1-9a-f][0-9a-f]{9,11}\b            # an address: longer than a 32-bit value, shorter than a 64-bit one
    | /(?:tmp|kernrepro-(?:[a-z]+-)?)\w{6,8}\b      # a name from mkdtemp
    | \b(?:pid|PID|tid|TID)[ =:]{1,2}\d+
    | \b(?:\d{4}-\d\d-\d\d[ T-]|[IWEF]\d{4}\ )\d\d:\d\d:\d\d(?:[.,]\d+)*(?:\ +\d+(?=\ \S+:\d+\]))?  # a logger's clock
    """,
    re.VERBOSE,
)


def log_name(log: str) -> str:
    """Return a name that is the same for logs that differ only in addresses, temporary names, pids and times."""
    return digest(_INCIDENTAL.sub("\0", log))


def path_of(folder: Path, name: str) -> Path:
    return folder / "texts" / name[:2] / f"{name}.txt"


def store(folder: Path, name: str, text: str) -> str:
    path = path_of(folder, name)
    if not path.exists():
        write_atomic(path, text)
    return name


def fetch(folder: Path, name: str) -> str | None:
    """Return the text, or None when the result file came without it."""
    if not _NAME.fullmatch(name):
        return None
    path = path_of(folder, name)
    try:
        # A folder from elsewhere must not get one of this machine's files published.
        return None if path.is_symlink() else path.read_bytes().decode("utf-8", "replace")
    except OSError:
        return None
