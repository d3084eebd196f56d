"""Turns one stack into a row of stacks, each with another release of a package."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from pytest_kernrepro.engine.client import bare_probes
from pytest_kernrepro.files.text import quoted
from pytest_kernrepro.guest import wire
from pytest_kernrepro.guest.common import secrets
from pytest_kernrepro.model import KernreproError, Stack
from pytest_kernrepro.rules import versions


@dataclass(frozen=True)
class Release:
    """Names a release that a bisection can try, and the stacks that would hold it."""

    name: str
    stacks: tuple[Stack, ...]  # the first that can be had: a version may have a wheel for each Python
    holds: tuple[str, str] | None = None  # the distribution and the version that its build must turn out to have


def published(stack: Stack, packages: Sequence[str], wanted: str) -> list[Release]:
    """Return the releases that pip lists in `OLD..NEW`, or those of a list. Other packages move with the first."""
    if ".." in wanted:
        prereleases = any(_version(bound).is_prerelease for bound in _named(wanted))
        with bare_probes(stack) as probes:
            published, problem = probes.published_versions(packages[0], prereleases)
        if not published:
            said = secrets.redact(problem, {**os.environ, **stack.env})[:300]
            raise KernreproError(
                f"the pip of {stack.name} lists no wheel of {packages[0]} ({said}): "
                "check the name and pip's configuration, or list the releases, as in --versions 1.0,1.1,1.2"
            )
        found = [version for version in published if _is_among(version, wanted)]
    else:
        found = _named(wanted)
    pins = {each: {name: f"{name}=={each}" for name in packages} for each in sorted(found, key=versions.key)}
    return [Release(version, (_with_packages(stack, pins[version]),), (packages[0], version)) for version in pins]


def in_folder(stack: Stack, packages: Sequence[str], wanted: str, folder: str) -> list[Release]:
    """Return the releases in a folder on the stack's machine. Wheels of one version are ordered by build tag."""
    wheels: dict[str, dict[tuple[Version, tuple[object, ...]], list[str]]] = {}
    with bare_probes(stack) as probes:
        found = probes.wheels_in(folder if stack.launcher else os.path.abspath(folder))
    for path in found:
        try:
            name, version, build, _ = parse_wheel_filename(os.path.basename(path))
        except (InvalidWheelFilename, InvalidVersion):
            continue
        wheels.setdefault(name, {}).setdefault((version, build), []).append(path)
    names = packages or list(wheels)
    if not names or any(name not in wheels for name in names):
        raise KernreproError(f"{folder}: is no folder with wheels of {', '.join(names) or 'any package'}")
    if len(names) > 1:
        raise KernreproError(f"{folder}: choose one of {', '.join(names)} with --package")
    builds = Counter(version for version, _ in wheels[names[0]])
    return [
        Release(
            f"{version}-{''.join(map(str, build))}" if build and builds[version] > 1 else str(version),
            tuple(_with_packages(stack, {names[0]: path}) for path in paths),
            (names[0], str(version)),
        )
        for (version, build), paths in sorted(wheels[names[0]].items())
        if _is_among(str(version), wanted)
    ]


def _with_packages(stack: Stack, requirements: dict[str, str]) -> Stack:
    kept = (each for each in stack.packages if _name_in(each) not in requirements)
    return replace(stack, packages=(*kept, *requirements.values()))


def _name_in(requirement: str) -> str:
    name = os.path.basename(requirement).partition("-")[0] if requirement.endswith(".whl") else requirement
    return wire.canonical(re.split(r"[^\w.-]", name.strip(), maxsplit=1)[0])


def _named(wanted: str) -> list[str]:
    parts = wanted.split("..", 1) if ".." in wanted else wanted.split(",")
    return [str(_version(part)) for part in parts if part.strip()]


def _version(text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise KernreproError(f"{quoted(text)} is no version: write --versions 2.3.1..3.2.0, or 1.0,1.1,1.2") from None


def _is_among(version: str, wanted: str) -> bool:
    if ".." not in wanted:
        return any(versions.compare(version, "==", each) for each in _named(wanted))
    bounds = zip((">=", "<="), wanted.split("..", 1), strict=True)
    return all(versions.compare(version, sign, str(_version(bound))) for sign, bound in bounds if bound.strip())
