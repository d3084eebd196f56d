"""Prints what `kernrepro kernels` found: all of it for a terminal, or what changed for a pull request."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pytest_kernrepro.cli.table import Page
from pytest_kernrepro.history.display import count, one_line
from pytest_kernrepro.history.inventory import Inventory, Variant
from pytest_kernrepro.history.inventory_changes import Change, changes
from pytest_kernrepro.tools.kernels.listing import Failure, Listing

#: So that a comment on a pull request stays within what GitHub takes.
_MOST_CHANGES = 40
_WIDEST = 120


@dataclass(frozen=True)
class Finding:
    """Holds all that there is to say about one stack."""

    listing: Listing
    scripts: Sequence[Mapping[str, Any]]  # the reproducer of each group of failures, if they were asked for
    baseline: Inventory | None

    @property
    def inventory(self) -> Inventory:
        return self.listing.inventory

    @property
    def title(self) -> str:
        return f"{self.inventory.stack}: {self.listing.build.label}" if self.listing.build else self.inventory.stack

    @property
    def groups(self) -> list[tuple[list[Failure], Mapping[str, Any] | None]]:
        return list(itertools.zip_longest(self.listing.groups, self.scripts))

    @cached_property
    def changes(self) -> list[Change]:
        return changes(self.baseline.kernels if self.baseline else (), self.inventory.kernels)


def print_all(findings: Sequence[Finding]) -> None:
    page = Page()
    for finding in findings:
        page.heading(finding.title)
        header = ("Kernel", "Status", "Warps", "Stages", "Shared", "Registers", "Spills", "Variant")
        page.table(header, _variant_rows(finding.inventory))
    if len(findings) > 1:
        _print_differences(page, [finding.inventory for finding in findings])
    for finding in findings:
        for group, script in finding.groups:
            _print_group(page, finding.inventory.stack, group, script)
        if finding.baseline:
            page.heading(f"{finding.inventory.stack}: since the baseline")
            _print_changes(page, finding)
    page.say(*(f"{each.inventory.stack}: {line}" for each in findings for line in _summary(each.inventory)))


def print_for_pull_request(findings: Sequence[Finding]) -> None:
    page = Page(as_markdown=True)
    for finding in findings:
        page.heading(finding.title)
        for line in _summary(finding.inventory):
            page.say(line)
        _print_changes(page, finding)


def _by_name(inventory: Inventory) -> dict[str, list[Variant]]:
    kernels = defaultdict(list)
    for variant in inventory.kernels:
        kernels[variant.name].append(variant)
    return kernels


def _telling_apart(variants: Sequence[Variant]) -> list[str]:
    """Return for each variant of a kernel the types and values that it does not share with all others."""
    facts = [{**variant.constexprs, **variant.options, **variant.signature} for variant in variants]
    shared = set.intersection(*(set(each.items()) for each in facts))
    return [
        " ".join(f"{name}={value}" for name, value in each.items() if (name, value) not in shared) for each in facts
    ]


def _figure(number: int | None) -> str:
    return "-" if number is None else str(number)


def _variant_rows(inventory: Inventory) -> Iterator[tuple[str, ...]]:
    for name, variants in _by_name(inventory).items():
        for each, words in zip(variants, _telling_apart(variants), strict=True):
            figures = (each.num_warps, each.num_stages, each.shared, each.registers, each.spills)
            yield name, each.status + ", optional" * each.optional, *map(_figure, figures), one_line(words, _WIDEST)


def _totals(variants: Sequence[Variant]) -> tuple[str, ...]:
    statuses = Counter(variant.status for variant in variants)
    fitting = [variant for variant in variants if variant.status == "compiles"]
    counts = (
        len(variants),
        statuses["fails"],
        statuses["out of resources"],
        sum(bool(each.spills) for each in fitting),
    )
    shared = max((each.shared for each in variants if each.shared is not None), default=None)
    registers = max((each.registers for each in variants if each.registers is not None), default=None)
    return (*map(str, counts), _figure(shared), _figure(registers))


def _print_differences(page: Page, inventories: Sequence[Inventory]) -> None:
    stacks = {inventory.stack: _by_name(inventory) for inventory in inventories if inventory.build}
    rows = []
    for name in dict.fromkeys(itertools.chain(*stacks.values())):
        totals = {stack: _totals(kernels.get(name, ())) for stack, kernels in stacks.items()}
        if len(set(totals.values())) > 1:
            rows += [(name, stack, *figures) for stack, figures in totals.items()]
    page.heading("What differs between the stacks")
    header = ("Kernel", "Stack", "Variants", "Fail", "Out of resources", "Spill", "Most shared", "Most registers")
    page.table(header, rows)
    if not rows:
        page.say("No kernel differs in its counts of variants, failures and spills, or in its largest figures.")


def _print_group(page: Page, stack: str, group: Sequence[Failure], script: Mapping[str, Any] | None) -> None:
    first, names = group[0].variant, Counter(failure.variant.name for failure in group)
    page.heading(f"{stack}: {count(len(group), 'variant')} with {first.error}")
    lines = ["  kernels     " + ", ".join(f"{name} ({number})" for name, number in names.items())]
    lines.append(f"  the first   {first.name}({first.config})")
    if script and script["path"]:
        proof = "reproduced" if script["reproduced"] else f"not reproduced: {script['reason']}"
        lines.append(f"  reproducer  {script['path']} ({proof})")
    elif script:
        lines.append(f"  reproducer  none, because {script['reason']}")
    print("\n".join(f"  {one_line(line)}" for line in lines))


def _summary(inventory: Inventory) -> Iterator[str]:
    variants = inventory.kernels
    statuses = Counter(variant.status for variant in variants)
    optional = sum(variant.optional for variant in variants)
    counts = {
        "compiled": statuses["compiles"],
        "failed": statuses["fails"],
        "out of resources": statuses["out of resources"] - optional,
        "out of resources but optional": optional,
        "with spills": sum(bool(variant.spills) for variant in variants if variant.status == "compiles"),
    }
    if variants:
        parts = ", ".join(f"{number} {words}" for words, number in counts.items() if number)
        first = " Each autotuner compiled only its first configuration that fits." * (inventory.configs == "first")
        yield f"{count(len(_by_name(inventory)), 'kernel')} in {count(len(variants), 'variant')}: {parts}.{first}"
    yield from (f"The list is not whole. {gap}" for gap in inventory.gaps)


def _print_changes(page: Page, finding: Finding) -> None:
    baseline = finding.baseline
    if not baseline:
        page.say("There is no baseline for this stack, so every problem counts as new.")
    elif baseline.gaps or baseline.configs != finding.inventory.configs:
        why = "is not whole" if baseline.gaps else f"was made with configs: {baseline.configs}"
        page.say(f"The baseline {why}, so a variant that it lacks may be no new one.")
    alike = defaultdict(list)
    for change in finding.changes:
        alike[change.kind, change.after.name].append(change)
    rows = [
        (name, kind, len(same), one_line(same[0].after.config, _WIDEST), _state(same[0].before), _state(same[0].after))
        for (kind, name), same in alike.items()
    ]
    page.table(("Kernel", "Change", "Variants", "The first", "Before", "Now"), rows[:_MOST_CHANGES])
    if rows[_MOST_CHANGES:]:
        page.say(f"--json with --baseline also lists the other {count(len(rows) - _MOST_CHANGES, 'row')}.")
    if not rows and finding.inventory.kernels:
        page.say("No listed kernel newly fails, spills or is out of resources.")


def _state(variant: Variant | None) -> str:
    if variant is None:
        return "not listed"
    if variant.status == "fails" or (variant.error and variant.shared is None):
        return one_line(variant.error or variant.status, _WIDEST)
    figures = f"shared {_figure(variant.shared)}, registers {_figure(variant.registers)}"
    return f"{figures}, spills {_figure(variant.spills)}" + ", which an autotuner drops" * variant.optional
