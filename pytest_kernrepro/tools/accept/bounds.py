"""Builds conditions that claim no more than the results show."""

from __future__ import annotations

import contextlib
import glob
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from pytest_kernrepro import vendors
from pytest_kernrepro.guest.wire import CHECKOUT
from pytest_kernrepro.model import Build, Case, Condition, Entry, Repro
from pytest_kernrepro.rules import conditions, relevant, versions


class BuildOnStack(NamedTuple):
    build: Build
    stack: str


def components(repro: Repro, case: Case, build: Build) -> list[str]:
    """Return the condition keys of the parts of a build that can decide how this case behaves."""
    used = relevant.packages(repro, [case], interpreted=build.mode == "interpret")
    return [*sorted(used.union(vendors.distributions())), "sdk", "driver", "python"]


def version_changes(keys: Sequence[str], before: Build, after: Build) -> dict[str, str]:
    """Return, for each component whose version differs, a comparison that holds of `after` and not of `before`."""
    found = {}
    for key in keys:
        old, new = (conditions.fact(key, build, "") for build in (before, after))
        if key == "python":  # its patch releases come with every rebuilt image
            old, new = (".".join((each or "").split(".")[:2]) for each in (old, new))
        if old is not None and new and (bound := _bound(old, new)):
            found[key] = bound
    return found


def _bound(old: str, new: str) -> str | None:
    public, _, local = new.partition("+")
    lowest = new if versions.has_ordered_local(new) and local != old.partition("+")[2] else public
    for bound in (f">={lowest}", f"<={lowest}", f"=={new}"):
        try:
            if versions.satisfies(new, bound) and not (old and versions.satisfies(old, bound)):
                return bound
        except ValueError:  # the vendor's text is not a version
            continue
    return None


def target_condition(build: Build, within: Entry | None = None) -> dict[str, tuple[str, ...]]:
    """Return a condition on the build's vendor, mode and arch, without what the entry's `when` already settles."""
    when = within.when if within else {}
    found: dict[str, tuple[str, ...]] = {"vendor": (build.vendor,)}
    on_device_only = "vendor" in when and "mode" not in when and build.vendor != "cpu"
    if not on_device_only and when.get("mode") != (build.mode,):
        found["mode"] = (build.mode,)
    if build.vendor != "cpu" and (arch := _exactly("arch", build.arch)) and when.get("arch") != arch:
        found["arch"] = arch
    return found


def excluding(
    condition: Condition, target: BuildOnStack, others: Sequence[BuildOnStack], keys: Sequence[str] = ()
) -> Condition:
    """Narrow a condition that holds of `target` until it holds of none of the others, as far as that can be done.

    It tries the hardware first, then the versions of the components in `keys`, and last the stack's name.
    """
    for key in ("arch", "device"):
        condition = _narrow_by_name(condition, key, target, others)
    for other in others:
        for key in sorted(keys, key=lambda key: key not in condition):
            if may_hold(condition, other):
                condition = _narrow_by_version(condition, key, target, other)
    return _narrow_by_name(condition, "stack", target, others)


def _narrow_by_name(condition: Condition, key: str, target: BuildOnStack, others: Sequence[BuildOnStack]) -> Condition:
    value = _exactly(key, conditions.fact(key, *target))
    helps = value and any(may_hold(condition, other) and not may_hold({key: value}, other) for other in others)
    return {**condition, key: value} if helps else condition


def _narrow_by_version(condition: Condition, key: str, target: BuildOnStack, other: BuildOnStack) -> Condition:
    own, theirs = conditions.fact(key, *target), conditions.fact(key, *other)
    bound = version_changes([key], other.build, target.build).get(key, "")
    if not own or own == theirs or (key == "python" and not bound):
        return condition
    if bound.startswith("<="):  # the versions between the two have not been seen to fail
        below = theirs if "+" in bound else (theirs or "").partition("+")[0]
        bound = f"<{'.'.join((below or '').split('.')[:2]) if key == 'python' else below}"
    present = condition.get(key, ())
    for narrowed in (",".join([*present, bound]), f"=={own}", ",".join([*present, f"!={theirs}"])):
        candidate = {**condition, key: (bound if bound.startswith("==") else narrowed,)}
        with contextlib.suppress(ValueError):  # the vendor's text is not a version
            if may_hold(candidate, target) and not may_hold(candidate, other):
                return candidate
    return condition


def checkouts(build: Build, keys: Collection[str]) -> list[str]:
    """Return those of the components whose installed release is hidden by a checkout."""
    return [key for key in keys if build.version(key) and f"{CHECKOUT} {key}" in build.compilers]


def may_hold(condition: Condition, target: BuildOnStack) -> bool:
    try:
        return conditions.holds(condition, *target)
    except conditions.Unprobed:
        return True


def may_apply(entry: Entry, target: BuildOnStack) -> bool:
    return may_be_open(replace(entry, fixed=()), target)


def may_be_open(entry: Entry, target: BuildOnStack) -> bool:
    try:
        return conditions.is_open(entry, *target)
    except conditions.Unprobed:
        return True


def _exactly(key: str, actual: str | None) -> tuple[str, ...]:
    """Return the condition value that matches exactly this fact, or () if there is none."""
    value = glob.escape(actual or "")
    try:
        return (value,) if conditions.accepts(key, value, actual or "") else ()
    except ValueError:
        return ()
