"""Finds the files in a script's folder that match a glob, without walking through a whole home folder."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from pytest_kernrepro.files.text import quoted
from pytest_kernrepro.model import KernreproError

MAX_SEARCHED = 50_000

#: How `glob.escape` writes a special character.
_ESCAPED = re.compile(r"\[([*?\[])\]")


def names_in(folder: Path | str) -> list[str]:
    try:
        return os.listdir(folder)
    except (OSError, ValueError):
        return []


def holds_only_scripts(folder: Path) -> bool:
    """Whether there is no data file and no folder here, which spares most runs the search for them."""
    return all(name.endswith(".py") or name == "__pycache__" for name in names_in(folder))


def matching(script: Path, pattern: str, *, anywhere: bool = False) -> list[str]:
    """Return the matching paths, relative to the script's folder.

    Wildcards pass over hidden names, and `**` over virtual environments. Hidden files and those outside the folder
    are found only with `anywhere`.
    """
    parts = posixpath.normpath(pattern).split("/")
    if not parts[0] or (not anywhere and any(part.startswith(".") for part in parts)):
        return []
    folder = os.path.dirname(script)
    searched = 0

    def listed(under: str) -> list[str]:
        nonlocal searched
        names = names_in(os.path.join(folder, under) or ".")
        searched += len(names) + 1
        if searched > MAX_SEARCHED:
            raise KernreproError(
                f"{script}: it looks for {quoted(pattern)} among more than {MAX_SEARCHED:,} files: "
                "move it and its data to a folder of their own"
            )
        return [os.path.join(under, name) for name in names if not name.startswith(".") and name != "__pycache__"]

    def below(under: str) -> Iterator[str]:
        yield under
        for path in listed(under):
            full = os.path.join(folder, path)
            if os.path.isdir(full) and not os.path.islink(full) and not os.path.exists(f"{full}/pyvenv.cfg"):
                yield from below(path)

    found = [""]
    for part in [*parts, "*"] if parts[-1] == "**" else parts:
        if part == "**":
            found = [path for under in found for path in below(under)]
        elif re.search(r"[*?\[]", _ESCAPED.sub("", part)):
            found = [path for under in found for path in listed(under) if fnmatchcase(os.path.basename(path), part)]
        else:
            found = [os.path.join(under, _ESCAPED.sub(r"\1", part)) for under in found]
    return sorted(path for path in found if os.path.exists(os.path.join(folder, path)))
