"""Finds the variants that are worse in one inventory than in an earlier one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_kernrepro.history.inventory import Variant

#: Each kind of change, the worst first, with how badly a variant has that problem. Zero means not at all.
_PROBLEMS: dict[str, Callable[[Variant], int]] = {
    "newly fails": lambda variant: variant.status == "fails",
    "newly out of resources": lambda variant: (variant.status == "out of resources") * (1 + variant.failed),
    "newly spills": lambda variant: variant.status == "compiles" and bool(variant.spills),
}


@dataclass(frozen=True)
class Change:
    kind: str
    after: Variant
    before: Variant | None  # None if the earlier inventory has no such variant


def changes(before: Sequence[Variant], after: Sequence[Variant]) -> list[Change]:
    """Return the problems that `after` has and `before` did not, the worst kind first."""
    by_name = defaultdict(list)
    for variant in before:
        by_name[variant.name].append(variant)
    errors = {(variant.identity, variant.error) for variant in before}
    found = []
    for kind, badness in _PROBLEMS.items():
        # Kernels of two modules can have one identity, so each earlier variant answers for one later variant only.
        unpaired = defaultdict(list)
        for variant in sorted(before, key=badness):
            unpaired[variant.identity].append(variant)
        for variant in sorted(filter(badness, after), key=lambda each: (each.identity, each.error) not in errors):
            if variant.identity in unpaired:
                earlier = [unpaired[variant.identity].pop()] if unpaired[variant.identity] else []
            else:
                earlier = [old for old in by_name[variant.name] if _agree(old, variant)]
            if badness(variant) > max(map(badness, earlier), default=0):
                found.append(Change(kind, variant, earlier[0] if earlier else None))
    return found


def _agree(old: Variant, new: Variant) -> bool:
    """Return whether two variants differ only in parameters that one of them lacks, as after an edit of the kernel."""
    one, other = ({**each.signature, **each.constexprs} for each in (old, new))
    same_options = (old.num_warps, old.num_stages, old.options) == (new.num_warps, new.num_stages, new.options)
    return same_options and all(one[name] == other[name] for name in one.keys() & other.keys())
