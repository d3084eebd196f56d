"""Lists the releases of a package that this Python can be given."""

from __future__ import annotations

import os
import re
import subprocess
from typing import Any

from ..common import pip


def published(name: str, prereleases: bool) -> dict[str, Any]:
    """The versions that have a wheel for this Python, according to its own pip and that pip's configuration."""
    options = ["--only-binary=:all:", "--no-input", "--disable-pip-version-check", *["--pre"] * prereleases]
    command = [*pip._command(), "index", "versions", *options, name]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    listed = re.search(r"^Available versions: (.+)", done.stdout, re.MULTILINE)
    return {"versions": listed[1].split(", ") if listed else [], "said": done.stderr.strip().rpartition("\n")[2]}


def wheels(folder: str) -> list[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return sorted(os.path.join(folder, name) for name in names if name.endswith(".whl"))
