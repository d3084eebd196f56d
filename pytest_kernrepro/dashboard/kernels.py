"""Sets the inventories of kernels side by side, to show how shared memory, registers and spills move across builds."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_kernrepro.dashboard import hardware
from pytest_kernrepro.dashboard.names import Link, slug
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.inventory import Inventory, Variant

#: Of each command, only this many of the newest inventories are shown.
MOST_BUILDS = 12
_FIGURES = ("shared", "registers", "spills")


@dataclass(frozen=True)
class Figure:
    value: int | None  # the most among the variants
    change: int = 0  # since the build before on the same hardware, among the variants that both have


@dataclass(frozen=True)
class Square:
    """Sums up some variants of one kernel on one build."""

    variants: Sequence[Variant]
    shared: Figure
    registers: Figure
    spills: Figure

    @property
    def failed(self) -> list[Variant]:
        return [each for each in self.variants if each.failed]

    @property
    def passed_over(self) -> list[Variant]:
        """Those that do not fit, where an autotuner has another configuration."""
        return [each for each in self.variants if each.status != "compiles" and not each.failed]


@dataclass(frozen=True)
class Row:
    link: Link
    squares: Sequence[Square | None]


@dataclass(frozen=True)
class Table:
    command: str
    inventories: Sequence[Inventory]  # in the order of hardware and versions
    rows: Sequence[Row]
    common: str = ""  # the settings that all of a kernel's variants have


def tables(history: History, inventories: Sequence[Inventory]) -> tuple[list[Table], dict[Link, list[Table]]]:
    """Return a table of kernels for each command, newest first, and for each kernel its tables of variants."""
    by_command: dict[tuple[str, ...], dict[object, Inventory]] = defaultdict(dict)
    for each in reversed(inventories):
        # A later run that stopped short, or compiled first configurations only, does not replace a whole one.
        by_command[each.command].setdefault((each.stack, each.build, each.configs, bool(each.gaps)), each)
    overviews, of_kernels = [], defaultdict(list)
    for command, newest in by_command.items():
        shown = sorted(list(newest.values())[:MOST_BUILDS], key=lambda each: _order(history, each))
        hardware_of = [_order(history, each)[:2] for each in shown]
        follows = [place > 0 and hardware_of[place - 1] == own for place, own in enumerate(hardware_of)]
        kernels: dict[str, list[list[Variant]]] = {}
        for place, each in enumerate(shown):
            for variant in each.kernels:
                kernels.setdefault(variant.name, [[] for _ in shown])[place].append(variant)
        rows = []
        for name, variants in kernels.items():
            link = Link(f"kernels/{slug(name)}.html", name)
            rows.append(Row(link, _squares(variants, follows)))
            of_kernels[link].append(Table(shlex.join(command), shown, *_variant_rows(variants, follows)))
        overviews.append(Table(shlex.join(command), shown, sorted(rows, key=_urgency)))
    return overviews, of_kernels


def _order(history: History, inventory: Inventory) -> tuple[object, ...]:
    build = history.build(inventory.build)
    if build is None:
        return "", inventory.stack, (), inventory.time
    return build.vendor, hardware.order(build)[:2], hardware.order(build), inventory.time


def _variant_rows(variants: Sequence[Sequence[Variant]], follows: Sequence[bool]) -> tuple[list[Row], str]:
    """Return a row for each variant, named by what sets it apart, and the settings that they all have."""
    by_identity = [{each.identity: each for each in own} for own in variants]
    settings = {key: _settings(each) for own in by_identity for key, each in own.items()}
    common = [each for each in next(iter(settings.values())) if all(each in own for own in settings.values())]
    rows = []
    for identity, its in settings.items():
        squares = _squares([[own[identity]] if identity in own else [] for own in by_identity], follows)
        rows.append(Row(Link("", ", ".join(each for each in its if each not in common)), squares))
    return sorted(rows, key=_urgency), ", ".join(common)


def _settings(variant: Variant) -> list[str]:
    values = {**variant.constexprs, "num_warps": variant.num_warps, "num_stages": variant.num_stages, **variant.options}
    given = (f"{name}={value}" for name, value in values.items() if value is not None)
    return [*given, *map(": ".join, variant.signature.items())]


def _squares(variants: Sequence[Sequence[Variant]], follows: Sequence[bool]) -> list[Square | None]:
    return [
        Square(own, *(_figure(name, own, variants[place - 1] if follows[place] else ()) for name in _FIGURES))
        if own
        else None
        for place, own in enumerate(variants)
    ]


def _figure(name: str, variants: Sequence[Variant], earlier: Sequence[Variant]) -> Figure:
    now, before = (
        {v.identity: getattr(v, name) for v in own if getattr(v, name) is not None} for own in (variants, earlier)
    )
    both = now.keys() & before.keys()
    change = max(now[key] for key in both) - max(before[key] for key in both) if both else 0
    return Figure(max(now.values(), default=None), change)


def _urgency(row: Row) -> tuple[object, ...]:
    """Sort failures first, then kernels whose spills or shared memory grew, then those that spill."""
    squares = [each for each in row.squares if each]
    grew = any(each.spills.change > 0 or each.shared.change > 0 for each in squares)
    return not any(each.failed for each in squares), not grew, not any(s.spills.value for s in squares), row.link.title
