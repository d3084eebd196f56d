"""Keeps results from a machine whose clock ran ahead from passing for the latest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pytest_kernrepro.history.display import minute
from pytest_kernrepro.history.records import RunShard

#: Seconds by which the clocks of healthy machines may differ.
TOLERANCE = 60.0
_STEP = 0.001
_FILES_NAMED = 3


def set_back(parts: Sequence[RunShard], now: float) -> tuple[list[RunShard], list[str]]:
    """Return the parts with those from the future marked and moved, and a sentence that names them.

    Nobody knows when they really ran, so they go before all other results of their stacks and replace none of them.
    They keep their order among themselves. If all parts are from the future, that order is all there is to know.
    """
    ahead = sorted((part for part in parts if _latest(part) > now + TOLERANCE), key=_latest, reverse=True)
    if len(ahead) in (0, len(parts)):
        return list(parts), []
    dated = [part for part in parts if _latest(part) <= now + TOLERANCE]
    earliest: dict[str, float] = {}
    for part in dated:
        for stack in part.stacks:
            earliest[stack] = min(*_times(part), earliest.get(stack, now))
    moved = []
    for part in ahead:
        start = min((earliest.get(stack, now) for stack in part.stacks), default=now) - _STEP
        earliest.update(dict.fromkeys(part.stacks, start))
        batches = tuple(replace(batch, time=start, misdated=True) for batch in part.batches)
        moved.append(replace(part, time=start, batches=batches))
    files = list(dict.fromkeys(part.file for part in ahead))
    more = f" and {len(files) - _FILES_NAMED} more" if files[_FILES_NAMED:] else ""
    problem = (
        f"{', '.join(files[:_FILES_NAMED])}{more}: dated in the future (up to {minute(_latest(ahead[0]))} UTC), so "
        "these results count as older than all others of their stacks; correct the clock that is wrong, and if it was "
        "that run's, delete its file and run again"
    )
    return [*dated, *moved], [problem]


def _latest(part: RunShard) -> float:
    return max(_times(part))


def _times(part: RunShard) -> list[float]:
    return [part.time, *(batch.time for batch in part.batches)]
