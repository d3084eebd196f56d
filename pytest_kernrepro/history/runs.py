"""Puts files together into runs: copies are dropped, and shards are joined."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from pytest_kernrepro.history.records import RunShard

#: Shards that were given no run id are one run only if they start this close together.
_TOGETHER = 6 * 3600


@dataclass(frozen=True)
class Run:
    id: str
    shards: tuple[RunShard, ...]  # oldest first

    @property
    def time(self) -> float:
        return self.shards[0].time

    @property
    def size(self) -> int:
        return sum(part.size for part in self.shards)

    @property
    def stacks(self) -> list[str]:
        return sorted({stack for part in self.shards for stack in part.stacks})

    @property
    def missing(self) -> list[str]:
        """The shards of which there is no file, as K/N."""
        splits: dict[int, set[int]] = {}
        for part in self.shards:
            if part.shard:
                splits.setdefault(part.shard[1], set()).add(part.shard[0])
        return [f"{k}/{n}" for n, found in sorted(splits.items()) for k in range(1, n + 1) if k not in found]

    @property
    def unfinished(self) -> list[RunShard]:
        """The files that stop short, except where a second try made up for it."""
        done = [part for part in self.shards if part.finished]
        return [
            part
            for part in self.shards
            if not any(other.shard == part.shard and other.stacks >= part.stacks for other in done)
        ]

    @property
    def whole(self) -> bool:
        return not self.gaps and all(part.whole for part in self.shards if part.finished)

    @property
    def state(self) -> str:
        return self.gaps or ("whole" if self.whole else "selected cases only")

    @property
    def gaps(self) -> str:
        """Why results that were asked for are not there; "" if they all are."""
        cut = ["shard {}/{} did not finish".format(*p.shard) if p.shard else "did not finish" for p in self.unfinished]
        missing = self.missing
        names = ", ".join(missing[:50]) + (f" and {len(missing) - 50} more" if missing[50:] else "")
        absent = [f"shard{'s' * (len(missing) > 1)} {names} missing"] if missing else []
        return "; ".join([*absent, *dict.fromkeys(cut)])

    def only(self, wanted: Callable[[str], bool]) -> Run:
        """The run as if it had tried only the wanted stacks."""
        parts = (
            replace(
                part,
                batches=tuple(batch for batch in part.batches if wanted(batch.stack)),
                errors={stack: error for stack, error in part.errors.items() if wanted(stack)},
            )
            for part in self.shards
        )
        return Run(self.id, tuple(parts))


def without_copies(parts: Iterable[RunShard]) -> tuple[list[RunShard], list[str]]:
    """The fullest copy of each file, and a sentence on every other copy."""
    kept: dict[str, RunShard] = {}
    problems = []
    for part in sorted(parts, key=lambda part: (-part.size, not part.finished, len(part.file), part.file)):
        first = kept.setdefault(part.token, part)
        if first is not part:
            problems.append(f"{part.file}: a duplicate of {first.file}, left out")
    return list(kept.values()), problems


def join(parts: Iterable[RunShard]) -> list[Run]:
    """The runs, oldest first."""
    groups: dict[str, list[RunShard]] = {}
    unnamed: list[list[RunShard]] = []
    for part in sorted(parts, key=lambda part: (part.time, part.file)):
        if part.shard and part.run == part.token:
            unnamed = [group for group in unnamed if part.time - group[0].time <= _TOGETHER]
            group = next((group for group in reversed(unnamed) if _completes(part, group)), None)
            if group:
                run = group[0].run
                group.append(replace(part, run=run, batches=tuple(replace(batch, run=run) for batch in part.batches)))
                continue
            unnamed.append(groups.setdefault(part.run, []))
        groups.setdefault(part.run, []).append(part)
    return [Run(run, tuple(group)) for run, group in groups.items()]


def _completes(part: RunShard, group: list[RunShard]) -> bool:
    assert part.shard
    stacks = {stack for other in group for stack in other.stacks}
    related = not stacks or not part.stacks or bool(stacks & part.stacks)
    return related and all(
        other.shard and other.shard[1] == part.shard[1] and other.shard != part.shard for other in group
    )
