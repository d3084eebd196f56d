"""Lists the releases of a package that this Python can be given."""

from __future__ import annotations

import os
import re
import subprocess

from ..common import pip


def published_versions(name: str, prereleases: bool) -> tuple[list[str], str]:
    """Return the versions for which this Python's own pip finds a wheel, and the last line of pip's errors."""
    options = ["--only-binary=:all:", "--no-input", "--disable-pip-version-check", *["--pre"] * prereleases]
    command = [*pip.command(), "index", "versions", *options, name]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    listed = re.search(r"^Available versions: (.+)", done.stdout, re.MULTILINE)
    return listed[1].split(", ") if listed else [], done.stderr.strip().rpartition("\n")[2]


def wheels_in(folder: str) -> list[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return sorted(os.path.join(folder, name) for name in names if name.endswith(".whl"))
