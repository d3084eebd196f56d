"""Finds what differs between two builds."""

from __future__ import annotations

from typing import NamedTuple

from pytest_kernrepro.guest.wire import is_tree
from pytest_kernrepro.model import CORE_PACKAGES, Build

_FACTS = ("vendor", "mode", "device", "arch", "sdk", "driver", "python")


class Component(NamedTuple):
    """One thing in which two builds differ. A version is None where it is absent or could not be probed."""

    name: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        return f"{self.name} {self.before or 'none'} -> {self.after or 'none'}"


def of(build: Build) -> dict[str, str | None]:
    """Return everything that a build's id depends on, the most important first."""
    return {
        **{name: getattr(build, name) for name in _FACTS},
        **{name: build.version(name) for name in CORE_PACKAGES},
        **{f"property {name}": value for name, value in build.properties.items()},
        **{name if is_tree(name) else f"compiler {name}": value for name, value in build.compilers.items()},
        **{f"${name}": value for name, value in build.switches.items()},
        **{
            f"package {name}" if name in _FACTS or build.provides.get(name, version) != version else name: version
            for name, version in build.packages.items()
        },
    }


def label(build: Build) -> str:
    """Return the build's label, plus the device properties that its stack sets and the trees that hide a release."""
    properties = [f"{name}={value}" for name, value in build.properties.items()]
    trees = [
        f"{name} {code[:7]}"
        for name, code in build.compilers.items()
        if is_tree(name) and build.version(name.partition(" ")[2])
    ]
    return ", ".join([build.label, *properties, *trees])


def differing(before: Build | None, after: Build | None) -> list[Component]:
    if before is None or after is None or before is after:
        return []
    old, new = of(before), of(after)
    return [Component(name, old.get(name), new.get(name)) for name in {**new, **old} if old.get(name) != new.get(name)]


def foremost(changed: list[Component], limit: int = 3) -> tuple[tuple[Component, ...], int]:
    """Return the first few changes, and count the others. Compilers' hashes are named only if nothing else changed."""
    named = ([each for each in changed if not each.name.startswith("compiler ")] or changed)[:limit]
    return tuple(named), len(changed) - len(named)


def summary(changed: list[Component], limit: int = 3) -> str:
    named, rest = foremost(changed, limit)
    return ", ".join(map(str, named)) + (f" and {rest} more" if rest else "")
