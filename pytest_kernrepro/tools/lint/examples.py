"""Finds example builds on which conditions hold, to tell whether they can hold at all.

A condition's truth changes only at its bounds, so the values at and around each bound stand for all others.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import Any

from pytest_kernrepro import vendors
from pytest_kernrepro.model import Build, Condition, Stack
from pytest_kernrepro.rules import conditions, versions

_MOST_BUILDS = 500


def builds_on(stack: Stack, required: Sequence[Condition], varied: Sequence[Condition] = ()) -> Iterator[Build]:
    """Yield builds of the stack that meet all of `required`, and that fall on either side of each bound in `varied`."""
    choices = {}
    for key in sorted({key for condition in (*required, *varied) for key in condition}):
        wanted = [condition[key] for condition in required if key in condition]
        bounds = [value for condition in (*required, *varied) for value in condition.get(key, ())]
        fitting = [
            actual
            for actual in _sample_values(key, bounds, stack)
            if all(any(conditions.accepts(key, value, actual) for value in values) for values in wanted)
        ]
        if not fitting:
            return
        choices[key] = {tuple(conditions.accepts(key, b, each) for b in bounds): each for each in fitting}.values()
    for values in islice(product(*choices.values()), _MOST_BUILDS):
        chosen = dict(zip(choices, values, strict=True))
        facts: dict[str, Any] = {key: chosen.get(key, "") for key in ("device", "arch", "sdk", "driver", "python")}
        packages = {key: value for key, value in chosen.items() if key not in conditions.FACT_KEYS}
        yield Build(stack.vendor, stack.mode, packages=packages, **facts)


def _sample_values(key: str, bounds: list[str], stack: Stack) -> list[str]:
    known = {"vendor": stack.vendor, "mode": stack.mode, "stack": stack.name, "arch": stack.arch}.get(key)
    if known:
        return [known]
    if key == "device":
        names = [_example_of(bound) for bound in bounds[:20]]
        return [*names, *(f"{one} {other}" for one in names for other in names), "another device"]
    edges = [_example_of(bound, "0") for spec in bounds for _, bound in versions.clauses(spec)]
    found = [near for edge in edges for near in _values_near(key, edge)]
    suffixes = {each.partition("+")[2] for each in found if "+" in each}
    found += [f"{each}+{suffix}" for each in found if "+" not in each for suffix in sorted(suffixes)[:8]]
    shape = next((each.arch_shape for each in vendors.every() if key == "arch" and each.name == stack.vendor), ".*")
    return [each for each in dict.fromkeys([*found, "0.0.1", "999999"]) if re.fullmatch(shape, each)]


def _example_of(glob: str, filler: str = "") -> str:
    """Return some text that the glob matches."""
    text = re.sub(r"\[(!?)(.)[^\]]*\]", lambda found: "9" if found[1] else found[2], glob)
    return text.replace("*", filler).replace("?", "0")


def _values_near(key: str, bound: str) -> list[str]:
    if key == "arch":
        name = conditions.arch_name(bound)
        number = re.match(r"(\D*)([0-9]{1,9})", name)
        nearby = [f"{number[1]}{max(int(number[2]) + step, 0)}" for step in (-1, 1)] if number else []
        return [name, *nearby, *([f"{name}0", f"{name}00", f"{name}000"] if name.startswith("gfx") else [])]
    public = bound.partition("+")[0]
    above = [f"{bound}.0.0.0.0.1", f"{public}.0.0.0.0.1", f"{public}.999999"]
    return [bound, public, *above, re.sub(r"(?<=[0-9])[.-]?[a-zA-Z].*", "", public) + ".dev0"]
