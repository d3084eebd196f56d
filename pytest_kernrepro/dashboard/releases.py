"""Decides whether one build is a later release than another, and names that release."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import NamedTuple

from pytest_kernrepro import vendors
from pytest_kernrepro.history.bisections import Bisection
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.timeline import Change
from pytest_kernrepro.model import Build
from pytest_kernrepro.rules import conditions, versions

#: Which to name first when several went up. The packages that a script uses follow.
_FIRST = ("sdk", "triton", "jax", "torch")
_MOST_NAMED = 2


class Moves(NamedTuple):
    """Holds the components whose versions differ between two builds, each with its later version."""

    up: tuple[str, ...]  # as in "triton 3.2.0"
    down: bool  # whether any went down


class Releases:
    """Compares builds by the components that can decide how one bug behaves."""

    def __init__(self, history: History, packages: Iterable[str]) -> None:
        self._history = history
        names = {"sdk", "driver", *packages, *vendors.distributions()}
        self._names = [*(name for name in _FIRST if name in names), *sorted(names.difference(_FIRST))]
        self.later = functools.cache(self._later)

    def _later(self, old_id: str | None, new_id: str | None) -> str:
        """Return the new build's release if it differs from the old one only by an upgrade, or else ""."""
        old, new = self._history.build(old_id), self._history.build(new_id)
        if old is None or new is None or _setting(old) != _setting(new):
            return ""
        moves = _moves(old, new, self._names)
        return "" if moves.down else ", ".join(moves.up[:_MOST_NAMED])

    def cause_of(self, change: Change) -> str:
        """Return the release that brought a change on one stack, or "" if an edit, setting or downgrade may have."""
        if change.before is None or change.cause != "build":
            return ""
        old, new = (self._history.build(ref.batch.build) for ref in (change.before, change.after))
        if old is None or new is None or _moves(old, new, self._names).down:
            return ""
        if release := self.later(old.id, new.id):
            return release
        others = _moves(old, new, sorted(new.packages))
        if _setting(old) != _setting(new) or others.down:
            return ""
        return ", ".join(others.up[:_MOST_NAMED]) or f"build {new.id}"

    def found_by(self, bisection: Bisection) -> str:
        """Return the first release with the change. Where stacks were searched, it is what went up between the two."""
        if bisection.package:
            return f"{bisection.package} {bisection.first_new}"
        return self.later(bisection.old_build, bisection.new_build) or bisection.first_new

    def name(self, build: Build) -> str:
        """Return the few versions that say most about the build."""
        found = {conditions.fact(name, build, ""): name for name in reversed(self._names)}
        named = [
            f"{name} {version}"
            for version, name in sorted(found.items(), key=lambda f: self._names.index(f[1]))
            if version
        ]
        return ", ".join(named[: _MOST_NAMED + bool(build.sdk)])


def _setting(build: Build) -> tuple[object, ...]:
    return build.vendor, build.mode, build.device, build.arch, build.switches, build.properties


def _moves(old: Build, new: Build, names: Iterable[str]) -> Moves:
    up: dict[str, str] = {}
    down = False
    for name in names:
        before, after = (conditions.fact(name, build, "") for build in (old, new))
        if before and after and before != after:
            first, second = _ordered_part(before), _ordered_part(after)
            down = down or second < first
            if second > first:
                up.setdefault(after, f"{name} {after}")  # jax and jaxlib move as one
    return Moves(tuple(up.values()), down)


def _ordered_part(version: str) -> versions.Key:
    return versions.key(version if versions.has_ordered_local(version) else version.partition("+")[0])
