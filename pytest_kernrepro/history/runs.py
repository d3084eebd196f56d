"""Puts files together into runs: copies are dropped, those dated in the future are set back, and shards are joined."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from pytest_kernrepro.history.display import minute
from pytest_kernrepro.history.records import RunShard

#: Shards that were given no run id are one run only if they start this close together.
_TOGETHER = 6 * 3600
#: Seconds by which the clocks of healthy machines may differ.
CLOCK_TOLERANCE = 60.0
_STEP = 0.001
_FILES_NAMED = 3


@dataclass(frozen=True)
class Run:
    id: str
    shards: tuple[RunShard, ...]  # oldest first

    @property
    def time(self) -> float:
        return self.shards[0].time

    @property
    def size(self) -> int:
        return sum(shard.size for shard in self.shards)

    @property
    def stacks(self) -> list[str]:
        return sorted({stack for shard in self.shards for stack in shard.stacks})

    @property
    def missing(self) -> list[str]:
        """The shards of which there is no file, as K/N."""
        splits: dict[int, set[int]] = {}
        for shard in self.shards:
            if shard.k_of_n:
                splits.setdefault(shard.k_of_n[1], set()).add(shard.k_of_n[0])
        return [f"{k}/{n}" for n, found in sorted(splits.items()) for k in range(1, n + 1) if k not in found]

    @property
    def unfinished(self) -> list[RunShard]:
        """The files that stop short, except where a second try made up for it."""
        done = [shard for shard in self.shards if shard.finished]
        return [
            shard
            for shard in self.shards
            if not any(other.k_of_n == shard.k_of_n and other.stacks >= shard.stacks for other in done)
        ]

    @property
    def whole(self) -> bool:
        return not self.gaps and all(shard.whole for shard in self.shards if shard.finished)

    @property
    def state(self) -> str:
        return self.gaps or ("whole" if self.whole else "selected cases only")

    @property
    def gaps(self) -> str:
        """Why results that were asked for are not there; "" if they all are."""
        cut = [("shard {}/{} ".format(*s.k_of_n) if s.k_of_n else "") + "did not finish" for s in self.unfinished]
        missing = self.missing
        names = ", ".join(missing[:50]) + (f" and {len(missing) - 50} more" if missing[50:] else "")
        absent = [f"shard{'s' * (len(missing) > 1)} {names} missing"] if missing else []
        return "; ".join([*absent, *dict.fromkeys(cut)])

    def only(self, wanted: Callable[[str], bool]) -> Run:
        """Return the run as if it had tried only the wanted stacks."""
        shards = (
            replace(
                shard,
                batches=tuple(batch for batch in shard.batches if wanted(batch.stack)),
                errors={stack: error for stack, error in shard.errors.items() if wanted(stack)},
            )
            for shard in self.shards
        )
        return Run(self.id, tuple(shards))


def without_copies(shards: Iterable[RunShard]) -> tuple[list[RunShard], list[str]]:
    """Return the fullest copy of each shard, and a warning for every other copy."""
    kept: dict[str, RunShard] = {}
    problems = []
    for shard in sorted(shards, key=lambda shard: (-shard.size, not shard.finished, len(shard.file), shard.file)):
        first = kept.setdefault(shard.token, shard)
        if first is not shard:
            problems.append(f"{shard.file}: a duplicate of {first.file}, left out")
    return list(kept.values()), problems


def join(shards: Iterable[RunShard]) -> list[Run]:
    """Group the shards into runs, oldest first."""
    groups: dict[str, list[RunShard]] = {}
    unnamed: list[list[RunShard]] = []
    for shard in sorted(shards, key=lambda shard: (shard.time, shard.file)):
        if shard.k_of_n and shard.run == shard.token:
            unnamed = [group for group in unnamed if shard.time - group[0].time <= _TOGETHER]
            group = next((group for group in reversed(unnamed) if _belongs_to(shard, group)), None)
            if group:
                run = group[0].run
                group.append(replace(shard, run=run, batches=tuple(replace(batch, run=run) for batch in shard.batches)))
                continue
            unnamed.append(groups.setdefault(shard.run, []))
        groups.setdefault(shard.run, []).append(shard)
    return [Run(run, tuple(group)) for run, group in groups.items()]


def _belongs_to(shard: RunShard, group: list[RunShard]) -> bool:
    assert shard.k_of_n
    stacks = {stack for other in group for stack in other.stacks}
    related = not stacks or not shard.stacks or bool(stacks & shard.stacks)
    return related and all(
        other.k_of_n and other.k_of_n[1] == shard.k_of_n[1] and other.k_of_n != shard.k_of_n for other in group
    )


def set_back(shards: Sequence[RunShard], now: float) -> tuple[list[RunShard], list[str]]:
    """Mark the shards that are dated in the future and move them back. Return all shards, and a warning.

    Nobody knows when they really ran, so they go before all other results of their stacks and replace none of them.
    They keep their order among themselves. If all shards are from the future, that order is all there is to know.
    """
    ahead = sorted(
        (shard for shard in shards if _last_time(shard) > now + CLOCK_TOLERANCE), key=_last_time, reverse=True
    )
    if len(ahead) in (0, len(shards)):
        return list(shards), []
    dated = [shard for shard in shards if _last_time(shard) <= now + CLOCK_TOLERANCE]
    earliest: dict[str, float] = {}
    for shard in dated:
        for stack in shard.stacks:
            earliest[stack] = min(*_times(shard), earliest.get(stack, now))
    moved = []
    for shard in ahead:
        start = min((earliest.get(stack, now) for stack in shard.stacks), default=now) - _STEP
        earliest.update(dict.fromkeys(shard.stacks, start))
        batches = tuple(replace(batch, time=start, misdated=True) for batch in shard.batches)
        moved.append(replace(shard, time=start, batches=batches))
    files = list(dict.fromkeys(shard.file for shard in ahead))
    more = f" and {len(files) - _FILES_NAMED} more" if files[_FILES_NAMED:] else ""
    problem = (
        f"{', '.join(files[:_FILES_NAMED])}{more}: dated in the future (up to {minute(_last_time(ahead[0]))} UTC), so "
        "these results count as older than all others of their stacks; correct the clock that is wrong, and if it was "
        "that run's, delete its file and run again"
    )
    return [*dated, *moved], [problem]


def _last_time(shard: RunShard) -> float:
    return max(_times(shard))


def _times(shard: RunShard) -> list[float]:
    return [shard.time, *(batch.time for batch in shard.batches)]
