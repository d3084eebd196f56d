"""Stops results that are dated in the future from counting as the latest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pytest_kernrepro.history.display import minute
from pytest_kernrepro.history.records import RunShard

#: Seconds by which the clocks of healthy machines may differ.
TOLERANCE = 60.0
_STEP = 0.001
_FILES_NAMED = 3


def set_back(shards: Sequence[RunShard], now: float) -> tuple[list[RunShard], list[str]]:
    """Mark the shards that are dated in the future and move them back. Return all shards, and a warning.

    Nobody knows when they really ran, so they go before all other results of their stacks and replace none of them.
    They keep their order among themselves. If all shards are from the future, that order is all there is to know.
    """
    ahead = sorted((shard for shard in shards if _last_time(shard) > now + TOLERANCE), key=_last_time, reverse=True)
    if len(ahead) in (0, len(shards)):
        return list(shards), []
    dated = [shard for shard in shards if _last_time(shard) <= now + TOLERANCE]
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
