"""Decides whether `when`, `fixed`, `requires` and `dependencies` hold on a build."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING

from pytest_kernrepro.guest.wire import canonical
from pytest_kernrepro.model import Build, Case, Condition, Entry, KernreproError, Repro
from pytest_kernrepro.rules import versions

if TYPE_CHECKING:
    from packaging.requirements import Requirement

#: Keys whose values are names or globs. All others take versions.
NAME_KEYS = ("vendor", "mode", "stack", "device")
#: Every key that is not a distribution.
FACT_KEYS = (*NAME_KEYS, "arch", "sdk", "driver", "python")

_PLAIN_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?")


class Unprobed(KernreproError):
    """The answer depends on a fact that the probe could not find."""


def holds(condition: Condition, build: Build, stack_name: str) -> bool:
    return _false_key(condition.items(), build, stack_name) is None


def applies(entry: Entry, build: Build, stack_name: str) -> bool:
    """Return whether the entry's `when` holds. A hardware vendor without a mode means its device."""
    if "vendor" in entry.when and "mode" not in entry.when and build.vendor != "cpu" and build.mode != "device":
        return False
    return holds(entry.when, build, stack_name)


def is_fixed(entry: Entry, build: Build, stack_name: str) -> bool:
    undecided = None
    for condition in entry.fixed:
        try:
            if holds(condition, build, stack_name):
                return True
        except Unprobed as error:
            undecided = error
    if undecided:
        raise undecided
    return False


def is_open(entry: Entry, build: Build, stack_name: str) -> bool:
    """Return whether the entry expects a failure on this build."""
    return applies(entry, build, stack_name) and not is_fixed(entry, build, stack_name)


def unmet(repro: Repro, case: Case, build: Build, stack_name: str) -> str | None:
    """Return why the case cannot run on this build, or None when it can."""
    required = [*repro.requires.items(), *case.requires.items()]
    if repro.requires_python:
        required.append(("python", (repro.requires_python,)))
    missing = next(_missing((*repro.dependencies, *case.dependencies), build), None)
    try:
        false = _false_key(required, build, stack_name)
    except Unprobed:
        if missing:
            return missing
        raise
    if false is None:
        return missing
    key, values = false
    return f"needs {key} {' or '.join(values)}; this stack has {fact(key, build, stack_name) or 'none'}"


def fact(key: str, build: Build, stack_name: str) -> str | None:
    """Return what a condition's key is compared with: "" if the stack has no such thing, None if it is unknown."""
    if key == "stack":
        return stack_name
    value: str | None = getattr(build, key) if key in FACT_KEYS else build.version(key) or ""
    return value


def accepts(key: str, wanted: str, actual: str) -> bool:
    """Return whether one value of a condition holds of a fact."""
    if not actual:
        return False
    if key in NAME_KEYS:
        return wanted.lower() == actual.lower() or fnmatchcase(actual.lower(), wanted.lower())
    if key == "arch":
        return all(_compare_arch(actual, sign, bound) for sign, bound in versions.clauses(wanted))
    return versions.satisfies(actual, wanted)


def arch_name(text: str) -> str:
    """Return one spelling for `sm_80`, `compute_80`, `8.0` and `80`, and for `GFX942:xnack-` and `gfx942`."""
    name = re.sub(r"^(?:sm|compute)[_ -]?(?=[\d*?\[])", "", text.strip().lower())
    if name.startswith("gfx"):
        return name.partition(":")[0]
    capability = re.fullmatch(r"([0-9]+)(?:\.([0-9*]))?([af]?)", name)
    if capability:
        return f"{capability[1]}{(capability[2] or '').replace('*', '?')}{capability[3]}"
    return name if versions.is_glob(name) else text.strip()


def dependency_name(dependency: str) -> str:
    """Return the canonical name of the distribution in a PEP 508 requirement, or raise ValueError."""
    return canonical(dependency if _PLAIN_NAME.fullmatch(dependency) else _requirement(dependency).name)


def _false_key(
    items: Iterable[tuple[str, tuple[str, ...]]], build: Build, stack_name: str
) -> tuple[str, tuple[str, ...]] | None:
    unknown = []
    for key, values in items:
        actual = fact(key, build, stack_name)
        if actual is None:
            unknown.append(key)
        elif not any(accepts(key, value, actual) for value in values):
            return key, values
    if unknown:
        raise Unprobed(
            f"a condition needs the {' and '.join(unknown)} of stack {stack_name}, which could not be probed: "
            f"see `kernrepro doctor --device={stack_name}`"
        )
    return None


def _compare_arch(actual: str, sign: str, bound: str) -> bool:
    actual, bound = arch_name(actual), arch_name(bound)
    if not versions.is_glob(bound):
        ordering = sign not in ("", "==", "!=")
        actual, bound = _arch_version(actual, ordering), _arch_version(bound, ordering)
    return versions.compare(actual, sign, bound)


def _arch_version(arch: str, ordering: bool) -> str:
    """The last two digits of a gfx name are hexadecimal, and sm_90a is no pre-release of sm_90."""
    gfx = re.fullmatch(r"gfx([0-9]+)([0-9a-f])([0-9a-f])", arch)
    if gfx:
        return f"gfx{gfx[1]}.{int(gfx[2], 16)}.{int(gfx[3], 16)}"
    return re.sub(r"^([0-9]+)[af]$", r"\1", arch) if ordering else arch


@lru_cache(maxsize=1024)
def _requirement(dependency: str) -> Requirement:
    from packaging.requirements import Requirement  # 30 ms, and most headers only hold plain names

    requirement = Requirement(dependency)
    if requirement.specifier:
        versions.clauses(str(requirement.specifier))
    return requirement


def _missing(dependencies: Iterable[str], build: Build) -> Iterator[str]:
    for dependency in dependencies:
        name, spec = dependency, ""
        if not _PLAIN_NAME.fullmatch(dependency):
            requirement = _requirement(dependency)
            if not _marker_holds(requirement, build):
                continue
            name, spec = requirement.name, str(requirement.specifier)
        version = build.version(name)
        if not version:
            yield f"needs {name}, which this stack lacks"
        elif not versions.satisfies(version, spec):
            yield f"needs {name}{spec}; this stack has {version}"


def _marker_holds(requirement: Requirement, build: Build) -> bool:
    if requirement.marker is None:
        return True
    python = {"python_full_version": build.python, "python_version": ".".join(build.python.split(".")[:2])}
    try:
        return requirement.marker.evaluate(python if build.python else {})
    except (ValueError, KeyError) as error:
        raise KernreproError(f"the marker of the dependency '{requirement}' cannot be evaluated: {error}") from None
