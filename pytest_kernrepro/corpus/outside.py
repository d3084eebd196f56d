"""Gives a script from outside the corpus an id that no other script has in the same results folder."""

from __future__ import annotations

import contextlib
import functools
import json
import os
from pathlib import Path

from pytest_kernrepro.corpus.files import discover, repro_id
from pytest_kernrepro.model import digest

#: In the results folder. Each line holds an id and the script that asked for it, and the first line for an id counts.
CLAIMS = "outside-ids.txt"


class Ids:
    def __init__(self, repros: Path, results: Path) -> None:
        self._repros = repros
        self._claims = results / CLAIMS
        self._bytes_read = 0
        self._owners: dict[str, str] = {}
        self._ids: dict[str, str] = {}
        self._asked: set[tuple[str, str]] = set()

    @functools.cached_property
    def _corpus(self) -> dict[str, Path]:
        return {repro_id(path, self._repros): path for path in discover(self._repros)}

    @functools.cached_property
    def _by_identity(self) -> dict[tuple[int, int] | None, Path]:
        return {_identity(path): path for path in reversed(self._corpus.values())}

    def in_corpus(self, path: Path) -> Path | None:
        """Return the corpus's own name for the file, if the path or a link leads to one of its files."""
        if path.is_relative_to(self._repros):
            return path
        return _identity(path) and self._by_identity.get(_identity(path)) or None

    def of(self, path: Path, folder: Path | None = None, *, claim: bool = False) -> str:
        """Return the script's id. With `claim`, later runs and other workers keep that id for this script.

        A script from outside is named by its path under the `folder` that the user named, or else by its stem. If that
        id is taken, a hash of its place is added, as in `bug@1a2b3c`.
        """
        if own := self.in_corpus(path):
            return repro_id(own, self._repros)
        place = os.path.relpath(os.path.realpath(path), os.path.realpath(self._claims.parent))
        plain = repro_id(path, folder or path.parent)
        self._read()
        if place not in self._ids and (plain, place) not in self._asked:
            if claim:
                self._append(plain, place)
                self._read()  # another process may have been first
            self._note(plain, place)
        return self._given(place, plain)

    def paths(self) -> dict[str, Path]:
        """Return by id the corpus's scripts, and those from outside that have run with this results folder."""
        self._read()
        folder = os.path.realpath(self._claims.parent)
        outside = {self._given(place, id): Path(os.path.abspath(Path(folder, place))) for id, place in self._asked}
        return {**outside, **self._corpus}

    def _given(self, place: str, plain: str) -> str:
        given = self._ids.get(place)
        return given if given and given not in self._corpus else f"{plain}@{digest(place)[:6]}"

    def _note(self, id: str, place: str) -> None:
        self._asked.add((id, place))
        if self._owners.setdefault(id, place) == place:
            self._ids.setdefault(place, id)

    def _read(self) -> None:
        with contextlib.suppress(OSError), open(self._claims, "rb") as file:
            file.seek(self._bytes_read)
            whole_lines = file.read().rpartition(b"\n")[0]
            self._bytes_read += len(whole_lines)
            for line in whole_lines.splitlines():
                with contextlib.suppress(ValueError, TypeError):  # a line that a kill or a merge has torn
                    self._note(*map(str, json.loads(line)))

    def _append(self, id: str, place: str) -> None:
        # A results folder that cannot be written is reported by whoever writes the results.
        with contextlib.suppress(OSError), open(self._claims, "a", encoding="ascii") as file:
            file.write(f"{json.dumps([id, place])}\n")


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino
