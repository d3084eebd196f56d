"""Gathers what the results hold about each script and test file: its header, its latest results and its history."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus import ir
from pytest_kernrepro.corpus.kept import entries_in
from pytest_kernrepro.dashboard.names import Link, slug
from pytest_kernrepro.guest.wire import canonical
from pytest_kernrepro.history import bisections
from pytest_kernrepro.history.bisections import Bisection
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import Cell
from pytest_kernrepro.history.timeline import Timeline
from pytest_kernrepro.model import Case, KernreproError, Repro
from pytest_kernrepro.rules import relevant

#: With more cases than this, even a script is shown as a test file is.
_MANY_CASES = 100
_DOCSTRING = re.compile(r'''\A(?:[ \t]*(?:#.*)?\n)*r?("""|\'\'\')((?s:.*?))\1''')


@dataclass(frozen=True, eq=False)
class Reproducer:
    """Holds one script or test file, as its newest result knew it."""

    repro: Repro  # without cases and entries if the results lack its source, or its header cannot be read
    file: str  # the result file that describes it
    line: Mapping[str, Any]  # that file's `script` line
    cells: Sequence[Cell]
    timelines: Sequence[Timeline]
    bisections: Sequence[Bisection]

    @property
    def id(self) -> str:
        return self.repro.id

    @cached_property
    def link(self) -> Link:
        return Link(f"repros/{slug(self.id)}.html", self.repro.title or self.id)

    @cached_property
    def is_test_file(self) -> bool:
        states = [cell.ref.state for cell in self.cells]
        names = {state.case for state in states}
        undeclared = names - {case.name for case in self.repro.cases}
        has_test_ids = any(name.lower().startswith("test") for name in undeclared)
        return len(names) > _MANY_CASES or has_test_ids or any(state.bug or state.signature for state in states)

    @cached_property
    def packages(self) -> frozenset[str]:
        """The distributions that can decide how it behaves."""
        return frozenset(relevant.packages(self.repro, self.repro.cases))

    @cached_property
    def held_ir(self) -> str:
        """The IR, if the script is only our wrapper around a file of it."""
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):  # it only ends as one does
            return ir.held_by(replace(self.repro, path=Path("held.mlir"))) or ""
        return ""

    @property
    def docstring(self) -> str:
        """What the author wrote at the top."""
        if self.held_ir:
            comments = takewhile(lambda line: line.startswith("//") or not line, self.held_ir.split("\n"))
            return "\n".join(line.lstrip("/ ") for line in comments).strip()
        found = _DOCSTRING.match(self.repro.source)
        return found[2].strip() if found else ""

    def case(self, name: str) -> Case:
        return next((case for case in self.repro.cases if case.name == name), None) or Case(name)


def gather(history: History, cells: Sequence[Cell], timelines: Sequence[Timeline]) -> list[Reproducer]:
    """Return every reproducer that has a result or a bisection, by id."""
    cells_of, lines_of, bisections_of = defaultdict(list), defaultdict(list), defaultdict(list)
    files = {}
    for cell in cells:
        cells_of[cell.ref.state.repro].append(cell)
    for line in timelines:
        lines_of[line.repro].append(line)
    for shard, bisection in bisections.read(history):
        bisections_of[bisection.repro].append(bisection)
        files[bisection.repro] = shard.file
    for id, own in cells_of.items():
        files[id] = max(own, key=lambda cell: (bool(cell.ref.state.source), cell.ref.batch.time)).ref.batch.file
    found = []
    for id, file in sorted(files.items(), key=lambda item: item[1]):  # so that each file is read once
        script = history.script_line(file, id)
        repro = _parsed(history, file, id, script)
        found.append(Reproducer(repro, file, script, cells_of[id], lines_of[id], bisections_of[id]))
    return sorted(found, key=lambda each: each.id)


def _parsed(history: History, file: str, id: str, line: Mapping[str, Any]) -> Repro:
    source = history.text(file, line.get("source", "")) or ""
    path = Path(f"{id.rpartition('/')[2]}.py")
    # A condition may name the distribution of a vendor that only the owner's matrix declares.
    keys = {canonical(key) for key in re.findall(r"""[{,#] *["']?([\w.-]{1,100})["']? *=""", source)}
    try:
        repro = corpus.parse(source, path, id, keys | vendors.distributions())
    except KernreproError:  # a header from another release
        repro = Repro(id, path, source)
    entries = (*repro.entries, *entries_in(history.text(file, line.get("entries", "")) or "[]"))
    return replace(repro, title=line.get("title", ""), url=line.get("url", ""), entries=entries)
