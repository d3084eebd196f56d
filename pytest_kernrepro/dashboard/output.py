"""Writes the site's folder, skips the files that are up to date, and removes only its own."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from pytest_kernrepro.files.text import write_atomic
from pytest_kernrepro.model import KernreproError, digest

_MANIFEST = "kernrepro-site.json"
_GENERATOR = b'<meta name="generator" content="kernrepro">'
_REMOVABLE = re.compile(
    r"(?:zh/)?(?:(?:repros|bugs|builds|vendors|kernels)/[\w.+-]+|suites|kernels)\.html"
    r"|(?:logs|sides|badges/(?:stacks|repros)|downloads/\w[\w.+-]*)/[\w.+-]+\.(?:txt|svg|js|py|zip|ttir|ttgir)"
)


class Output:
    def __init__(self, folder: Path) -> None:
        index = folder / "index.html"
        if index.exists() and _GENERATOR not in index.read_bytes():
            raise KernreproError(f"{index} is not a kernrepro dashboard and would be lost: give --out another folder")
        self._folder = folder
        self._new: dict[str, str] = {}
        try:
            self._old = dict(json.loads((folder / _MANIFEST).read_bytes())["files"].items())
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            self._old = {}
        # If this run is cut short, the next one must not trust what it left.
        write_atomic(folder / _MANIFEST, json.dumps({"files": dict.fromkeys(self._old, "")}))

    def put(self, name: str, content: str) -> None:
        self.keep(name, digest(content), lambda: content)

    def keep(self, name: str, fingerprint: str, make: Callable[[], str | bytes]) -> None:
        """Make and write the file, unless it is there already with this fingerprint."""
        if fingerprint not in (self._new.get(name), self._old.get(name)) or not (self._folder / name).exists():
            write_atomic(self._folder / name, make())
        self._new[name] = fingerprint

    def stream(self, name: str, pieces: Iterable[str]) -> None:
        """Write a file that may be too large to hold in memory."""
        write_atomic(self._folder / name, pieces)
        self._new[name] = ""

    def finish(self) -> None:
        for name in self._old.keys() - self._new.keys():
            if _REMOVABLE.fullmatch(name):
                (self._folder / name).unlink(missing_ok=True)
        write_atomic(self._folder / _MANIFEST, json.dumps({"files": self._new}, indent=0))
