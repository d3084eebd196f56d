"""Keeps a build id that changed only because more files are hashed now from counting as an upgrade.

A *rule* is the number of these additions that a probe knew: source trees came first, then the compilers' support files.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from pytest_kernrepro.guest import wire
from pytest_kernrepro.history.records import RunShard
from pytest_kernrepro.model import Build

#: For each addition: the key in `Build.details` that shows it was made, and which of `Build.compilers` it brought.
_ADDITIONS: tuple[tuple[str, Callable[[str], bool]], ...] = (
    (wire.TREES_LOOKED_FOR, wire.is_tree),
    (wire.SUPPORT_LOOKED_FOR, lambda name: name.startswith(wire.SUPPORT)),
)

#: From a stack, a rule and an id under it, to the later rule and id that the same build was first seen with.
Successors = Mapping[tuple[str, int, str], tuple[int, str]]


def rule_of(build: Build) -> int:
    return max((index + 1 for index, (key, _) in enumerate(_ADDITIONS) if key in build.details), default=0)


def under(rule: int, build: Build) -> Build:
    """Return the build as a probe with an earlier rule would have seen it."""
    kept = {name: code for name, code in build.compilers.items() if not any(new(name) for _, new in _ADDITIONS[rule:])}
    return build if kept == build.compilers else replace(build, compilers=kept)


def former_ids(build: Build) -> list[str]:
    """Return the build's id under each rule before its own."""
    return [under(rule, build).id for rule in range(rule_of(build))]


def successors(shards: Sequence[RunShard]) -> Successors:
    found: dict[tuple[str, int, str], tuple[int, str]] = {}
    batches = ((batch, shard.builds.get(batch.build or "")) for shard in shards for batch in shard.batches)
    for batch, summary in sorted(batches, key=lambda pair: pair[0].time):  # The history has the same order.
        if batch.build and summary:
            for rule, id in enumerate(summary.former_ids):
                found.setdefault((batch.stack, rule, id), (len(summary.former_ids), batch.build))
    return found


def newest_id(later: Successors, stack: str, rule: int, id: str) -> str:
    while (stack, rule, id) in later:
        rule, id = later[stack, rule, id]
    return id
