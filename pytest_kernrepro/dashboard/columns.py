"""Orders the stacks as columns, and finds the results that say nothing about the stack that gave them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pytest_kernrepro import vendors
from pytest_kernrepro.dashboard import hardware
from pytest_kernrepro.dashboard.names import MODES
from pytest_kernrepro.dashboard.reproducers import Reproducer
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import Cell, StackStatus
from pytest_kernrepro.history.records import FAILING
from pytest_kernrepro.history.timeline import place_of
from pytest_kernrepro.model import Build
from pytest_kernrepro.rules import versions

#: A track, a vendor and a mode.
Place = tuple[str, str, str]


@dataclass(frozen=True, eq=False)
class Column:
    """Describes one track, or a vendor that has no results, in which case `track` is empty."""

    stack: str
    track: str
    vendor: str
    mode: str
    build_id: str | None = None
    build: Build | None = None
    stale: bool = False
    compiler: str = ""  # the package that a compile stack exists to test, if that is not Triton

    @property
    def place(self) -> Place:
        return self.track, self.vendor, self.mode

    @cached_property
    def version(self) -> str:
        """The version of the package that the stack is for or is named after, or else Triton's."""
        names = (self.compiler, *re.findall("[a-z]+", self.stack.lower()), "triton", "jax", "torch")
        return next((f"{name} {found}" for name in names if self.build and (found := self.build.version(name))), "")

    @property
    def notes(self) -> list[str]:
        """The lines under the stack's name."""
        if (build := self.build) is None:
            return []
        on_device = build.mode == "device"
        notes = (
            on_device and build.device or hardware.title(build.vendor),
            on_device and build.sdk and f"sdk {build.sdk}",
        )
        properties = (f"{name}={value}" for name, value in build.properties.items())
        return [note for note in (*notes, self.version, *properties) if note and note.lower() != self.stack]


class Columns:
    """Finds the column of each result."""

    def __init__(
        self, history: History, cells: Iterable[Cell], statuses: Sequence[StackStatus], stale_before: float
    ) -> None:
        self._history = history
        self._statuses = {status.track: status for status in statuses}
        self._places = {batch: place_of(history, batch) for batch in history.batches}
        builds = {place: batch.build for batch, place in self._places.items()}
        places = set(map(self._place_of, cells))
        places |= {(track, "", "") for track in self._statuses.keys() - {place[0] for place in places}}
        found = []
        for place in places:
            status, id = self._statuses[place[0]], builds.get(place)
            found.append(Column(status.stack, *place, id, history.build(id), status.stale(stale_before)))
        self._by_place = {each.place: replace(each, compiler=_compiler_of(each, found)) for each in found}

    def of(self, cell: Cell) -> Column:
        return self._by_place[self._place_of(cell)]

    def _place_of(self, cell: Cell) -> Place:
        """An `error` without a build goes under its stack's last build."""
        batch = cell.ref.batch
        is_unplaced = batch.build is None and cell.ref.state.verdict == "error"
        build = self._history.build(self._statuses[batch.track].build) if is_unplaced else None
        return (batch.track, build.vendor, build.mode) if build else self._places[batch]

    def in_order(self, named_vendors: Iterable[str]) -> tuple[Column, ...]:
        """Return every column, with an empty one for each of these vendors that has no other."""
        absent = set(named_vendors) - {"", *(vendor for _, vendor, _ in self._by_place)}
        empty = [Column("", "", vendor, vendors.default_mode(vendor)) for vendor in absent]
        return tuple(sorted([*self._by_place.values(), *empty], key=_order))

    def beside_the_point(self, reproducer: Reproducer) -> Collection[Place]:
        """Return the places whose compiler the script does not use. One with news of its own is never among them."""
        other = {c for c in self._by_place.values() if c.compiler and c.compiler not in reproducer.packages}
        if not other:
            return ()

        def failure(cell: Cell) -> tuple[object, ...]:
            column = self.of(cell)
            return column.vendor, column.build and column.build.arch, cell.ref.state.case, cell.ref.state.expected

        failing = [cell for cell in reproducer.cells if cell.ref.state.verdict in FAILING | {"flaky"}]
        known = {failure(cell) for cell in failing if self.of(cell) not in other}
        other -= {self.of(cell) for cell in failing if failure(cell) not in known}
        other -= {self.of(cell) for cell in reproducer.cells if cell.ref.state.red}
        return {column.place for column in other}


def _compiler_of(column: Column, every: Sequence[Column]) -> str:
    """A stack is for the compiler that it is named after. It is for XLA also if that sets it apart from another."""
    build, words = column.build, set(re.findall("[a-z]+", column.stack.lower()))
    if build is None or build.mode != "compile" or "triton" in words:
        return ""
    alike = [each.build for each in every if each.build and each.place[1:] == column.place[1:]]
    if (
        words & {"jax", "xla"}
        or _has_xla(build)
        and any(each.arch == build.arch and not _has_xla(each) for each in alike)
    ):
        return "jax"
    # A vendor's distribution that replaces Triton is no other compiler.
    return "" if build.provides else min(words & vendors.distributions() & build.packages.keys(), default="")


def _has_xla(build: Build) -> bool:
    return any(re.fullmatch(r"jax-.+-plugin", name) for name in build.packages)


def _order(column: Column) -> tuple[object, ...]:
    by_build = hardware.order(column.build) if column.build else ()
    group = (list(MODES).index(column.mode), not column.track, column.vendor, column.compiler)
    return (*group, by_build, versions.key(column.version), versions.key(column.track), column.track)
