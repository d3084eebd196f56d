"""Reads from a bug's entries where it is said to be, and where it is said to be fixed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from pytest_kernrepro import vendors
from pytest_kernrepro.dashboard.bugs import Bug
from pytest_kernrepro.model import Build, Condition, Entry, KernreproError
from pytest_kernrepro.rules import conditions, verdict, versions

_PLACE_KEYS = (*conditions.NAME_KEYS, "arch")


@dataclass(frozen=True)
class Claim:
    """Says that a bug concerns a vendor, which is "" if the entry names none."""

    vendor: str
    entry: Entry | None  # None if a case is only written for that vendor
    limits: tuple[Condition, ...]  # the `when` and the `requires` that narrow it


def claims_of(bug: Bug) -> list[Claim]:
    repro = bug.reproducers[0].repro
    found = []
    for entry in bug.entries:
        cases = [case for case in repro.cases if entry.covers(case)]
        only_interpreted = entry.when.get("mode") == ("interpret",)
        named = entry.when.get("vendor") or (("cpu",) if only_interpreted else repro.requires.get("vendor"))
        named = named or tuple(name for case in cases for name in case.requires.get("vendor", ()))
        found += [Claim(vendor, entry, (entry.when, repro.requires)) for vendor in _vendors(named) or [""]]
    if not bug.entries and not bug.key:
        for case in (case for case in repro.cases if case.role == "bug"):
            named = case.requires.get("vendor") or repro.requires.get("vendor", ())
            found += [Claim(vendor, None, (case.requires, repro.requires)) for vendor in _vendors(named)]
    return found


def _vendors(written: Iterable[str]) -> list[str]:
    names: list[str] = []
    for each in written:
        is_glob = versions.is_glob(each)
        names += [n for n in vendors.names() if conditions.accepts("vendor", each, n)] if is_glob else [each.lower()]
    return list(dict.fromkeys(names))


def can_show(entry: Entry, build: Build, stack: str) -> bool:
    """Whether the entry is about this build, and a clean run there would be evidence."""
    return _decided(conditions.applies, entry, build, stack) and verdict.is_visible(entry, build)


def fixing_condition(entry: Entry, build: Build, stack: str) -> Condition | None:
    """Return the entry's `fixed` that holds on this build, if one does."""
    return next((each for each in entry.fixed if _decided(conditions.holds, each, build, stack)), None)


def confirmed_fix(entry: Entry, build: Build, stack: str) -> Condition | None:
    """Return the entry's `fixed` that a clean run on this build confirms, if it confirms one."""
    return fixing_condition(entry, build, stack) if can_show(entry, build, stack) else None


def _decided(test: Callable[..., bool], *arguments: object) -> bool:
    with suppress(KernreproError, ValueError):  # a fact that was not probed, or a bound from a damaged file
        return test(*arguments)
    return False


def fixed_for(claim: Claim) -> Iterator[str]:
    """Yield the releases that the claim's entry calls fixed for its vendor."""
    for condition in claim.entry.fixed if claim.entry else ():
        named = condition.get("vendor", ("*",))
        if not claim.vendor or any(conditions.accepts("vendor", each, claim.vendor) for each in named):
            yield release_in(condition)


def release_in(condition: Condition) -> str:
    """Return the versions in a `fixed`, as in "triton 3.0.0" for `triton = ">=3.0.0"`."""
    bounds = (f"{key} {' / '.join(values)}" for key, values in condition.items() if key not in _PLACE_KEYS)
    return re.sub(r"(?<= )[>=]= *", "", ", ".join(bounds))


def scope(claim: Claim) -> str:
    """Return what narrows the claim besides its vendor and mode, as in "arch <70, triton >=3.3"."""
    narrowing = (item for limit in claim.limits for item in limit.items() if item[0] not in ("vendor", "mode"))
    return ", ".join(f"{key} {' / '.join(values)}" for key, values in dict.fromkeys(narrowing))


def is_for_hardware_of(condition: Condition, build: Build, stack: str) -> bool:
    """Whether a `fixed` would hold on that build once it had the right versions."""
    place = {key: values for key, values in condition.items() if key in _PLACE_KEYS}
    return _decided(conditions.holds, place, build, stack)
