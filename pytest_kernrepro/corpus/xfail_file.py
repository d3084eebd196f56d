"""Finds and reads `kernrepro-xfail.toml`, which holds the known failures of tests whose files have no header."""

from __future__ import annotations

import difflib
import functools
import os
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_kernrepro.corpus import header
from pytest_kernrepro.corpus.block import Block
from pytest_kernrepro.corpus.values import Table
from pytest_kernrepro.files.text import MIB, decode, encode_like, read_bytes, read_text, with_spaces, write_atomic
from pytest_kernrepro.guest.wire import canonical
from pytest_kernrepro.model import Entry, KernreproError, Repro
from pytest_kernrepro.rules.conditions import FACT_KEYS

NAME = "kernrepro-xfail.toml"
MAX_SIZE = 8 * MIB
MAX_ENTRIES = 2000

_ENTRY_KEYS = ("title", "url", *header.ENTRY_KEYS)
_WHERE_KEYS_GO = {
    **dict.fromkeys((*_ENTRY_KEYS, "tool"), "start each entry with a line [[xfail]]"),
    **dict.fromkeys(FACT_KEYS, 'it goes in a condition, as in when = { vendor = "metax" }'),
    "reason": "write title",
}


@dataclass(frozen=True)
class XfailFile:
    """Holds the file's text and its entries, whose `cases` are globs over node ids."""

    path: Path
    text: str = ""
    entries: tuple[Entry, ...] = ()

    def prefix_of(self, test_file: Path) -> str:
        """Return how the node ids of a test file start, as in `tests/test_norm.py::`."""
        folder = self.path.parent
        if not test_file.is_relative_to(folder):
            test_file, folder = test_file.parent.resolve() / test_file.name, folder.resolve()
        return f"{os.path.relpath(test_file, folder)}::"

    def entries_for(self, test_file: Path) -> tuple[Entry, ...]:
        """Return the entries that may cover a test of that file, each with only the globs that concern it."""
        prefix = self.prefix_of(test_file)
        globs: dict[int, list[str]] = defaultdict(list)
        for length in range(len(prefix) + 1):
            for index, glob in self._globs_by_start.get(prefix[:length], ()):
                if length == len(prefix) or glob[length : length + 1] == "*":
                    globs[index].append(glob)
        return tuple(replace(self.entries[index], cases=tuple(globs[index]), prefix=prefix) for index in sorted(globs))

    @functools.cached_property
    def _globs_by_start(self) -> dict[str, list[tuple[int, str]]]:
        """Map the part of each glob before its first `*`, and up to its `::`, to the entry's index and the glob."""
        found = defaultdict(list)
        for index, entry in enumerate(self.entries):
            for glob in entry.cases:
                found["".join(glob.partition("*")[0].partition("::")[:2])].append((index, glob))
        return found


def locate(start: Path, named: Path | None) -> Path | None:
    """Return the file that the matrix has `named`, or else the nearest one at or above a test file or a folder."""
    nearby = (folder / NAME for folder in (start, *start.parents))
    return named or next(filter(os.path.lexists, nearby), None)


def with_entries(repro: Repro, named: Path | None, known: Collection[str]) -> Repro:
    """Return a test file with the entries that its xfail file has for it, after those of its header."""
    path = locate(repro.path, named)
    return replace(repro, entries=(*repro.entries, *load(path, known).entries_for(repro.path))) if path else repro


def load(path: Path, known: Collection[str]) -> XfailFile:
    """Read the file. One that does not exist yet has no entries."""
    if not os.path.lexists(path):
        return XfailFile(path)
    return _load(path, frozenset(known), os.path.exists(path) and os.stat(path).st_mtime_ns)


@functools.lru_cache(maxsize=16)
def _load(path: Path, known: frozenset[str], changed_at: int) -> XfailFile:
    return parse(read_text(path, MAX_SIZE), path, known)


def block_of(text: str, path: Path) -> Block:
    lines = text.removesuffix("\n").split("\n") if text else []
    return Block(path, 0, tuple(line if line.isascii() else with_spaces(line) for line in lines), MAX_SIZE)


def parse(text: str, path: Path, known: Collection[str]) -> XfailFile:
    """Read the file's text. `known` lists the distributions that vendors name, which conditions may use as keys."""
    block = block_of(text, path)
    top = Table(block, (), block.data()).only(("xfail",), "at the top of the file", _WHERE_KEYS_GO)
    tables = top.tables("xfail")
    if len(tables) > MAX_ENTRIES:
        raise top.error("xfail", f"{len(tables)} xfail entries are more than the limit of {MAX_ENTRIES}")
    keys = header.BUILT_IN_KEYS.union(known)
    return XfailFile(path, text, header.with_bug_ids([_entry(table, keys) for table in tables], ""))


def save(path: Path, before: str, after: str) -> None:
    """Write an edit of the file's text back in its own encoding and line ends, or create the file."""
    data = read_bytes(path, MAX_SIZE) if os.path.lexists(path) else b""
    if decode(data) != before:
        raise KernreproError(f"{path}: changed while it was being edited, and was left alone: try again")
    try:
        write_atomic(path, encode_like(data, after))
    except UnicodeError:
        raise KernreproError(f"{path}: its encoding cannot hold the new text: save it as UTF-8") from None


def _entry(table: Table, keys: frozenset[str]) -> Entry:
    table.only(_ENTRY_KEYS, "in an xfail entry", _WHERE_KEYS_GO)
    if not table.texts("cases") or not all(table.texts("cases")):
        raise table.error("cases", 'an entry must name its tests, as in cases = ["tests/test_norm.py::test_half*"]')
    conditions = [table.table("when"), *([] if table.data.get("fixed") is True else table.tables("fixed"))]
    named = (canonical(key) for each in conditions for key in each.data if _is_distribution(key, each, keys))
    title, url = " ".join(table.text("title").split()), table.text("url").strip()
    return replace(header.read_entry(table, None, keys.union(named)), file=table.block.path, title=title, url=url)


def _is_distribution(key: str, condition: Table, usual: Collection[str]) -> bool:
    """Return whether a condition's key names a distribution. The file has no `dependencies` that would list them.

    It does if its values look like versions, and it is no misspelling of one of the usual keys.
    """
    similar = difflib.get_close_matches(key[:100].lower(), usual, n=1, cutoff=0.8)
    is_misspelt = similar and len(key) <= len(similar[0]) + 1
    return not is_misspelt and all(re.match(r"\s*([<>=!~*]|\d+\.)", value) for value in condition.texts(key))
