"""Sorts results into tracks. A track is the history of one stack name on one kind of hardware."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pytest_kernrepro.history import hashing_rules
from pytest_kernrepro.history.records import BuildSummary, ResultBatch, RunShard

#: A device and an architecture. None is a fact that could not be probed.
_Hardware = tuple[str | None, str | None]


def assign(shards: Sequence[RunShard]) -> tuple[list[RunShard], list[str]]:
    """Set each batch's `track` and `build_key`. Also return a warning for each stack name that clashes."""
    builds = {id: summary for shard in shards for id, summary in shard.builds.items()}
    hardware_by_id = {id: (summary.device, summary.arch) for id, summary in builds.items()}
    used = {(batch.stack, hardware_by_id.get(batch.build or "")) for shard in shards for batch in shard.batches}
    kinds = Counter(stack for stack, kind in used if kind)
    stacks: dict[str, list[ResultBatch]] = {}
    mixed = (batch for shard in shards for batch in shard.batches if kinds[batch.stack] > 1)
    for batch in sorted(mixed, key=lambda batch: batch.time):
        stacks.setdefault(batch.stack, []).append(batch)
    tracks: dict[ResultBatch, str] = {}
    problems = []
    for stack, batches in sorted(stacks.items()):
        hardware = _hardware_of(batches, builds)
        names = {kind: f"{stack} ({_in_words(kind)})" for kind in set(hardware.values())}
        if len(names) < 2:
            continue
        tracks.update({batch: names[hardware[batch]] for batch in batches})
        # Rented machines differ in their processors from one job to the next, and nobody can help that.
        if any(builds[batch.build].vendor != "cpu" for batch in batches if batch.build in builds):
            problems.append(
                f"the stack name {stack} has stood for different hardware, so its results are kept apart, as "
                f"{' and '.join(sorted(names.values()))}; give each kind of machine a stack name of its own"
            )
    rehashed = any(former != id for id, summary in builds.items() for former in summary.former_ids)
    if not tracks and not rehashed:
        return list(shards), []
    later = hashing_rules.successors(shards)

    def assigned(batch: ResultBatch, shard: RunShard) -> ResultBatch:
        own = shard.builds.get(batch.build or "")
        successor = own and hashing_rules.newest_id(later, batch.stack, len(own.former_ids), batch.build or "")
        return replace(batch, track=tracks.get(batch, batch.stack), build_key=successor or batch.build)

    placed = [replace(shard, batches=tuple(assigned(batch, shard) for batch in shard.batches)) for shard in shards]
    return placed, problems


def _hardware_of(batches: Sequence[ResultBatch], builds: Mapping[str, BuildSummary]) -> dict[ResultBatch, _Hardware]:
    """Return the hardware of one stack's batches. One with no build goes with its file, or else with the one before."""
    probed = {batch: (build.device, build.arch) for batch in batches if (build := builds.get(batch.build or ""))}
    kinds = set(probed.values())
    completed = {kind: _completed(kind, kinds) for kind in kinds}
    by_file = {batch.file: kind for batch, kind in probed.items()}
    found = {}
    last = next(iter(probed.values()), (None, None))
    for batch in batches:
        last = probed.get(batch) or by_file.get(batch.file) or last
        found[batch] = completed.get(last, last)
    return found


def _completed(kind: _Hardware, kinds: set[_Hardware]) -> _Hardware:
    """Fill in a fact that could not be probed, if the stack has only ever had one kind of hardware that fits."""
    fitting = [
        other
        for other in kinds
        if None not in other and all(fact in (None, known) for fact, known in zip(kind, other, strict=True))
    ]
    return fitting[0] if len(fitting) == 1 else kind


def _in_words(kind: _Hardware) -> str:
    device, arch = ("unknown" if fact is None else fact for fact in kind)
    return ", ".join(filter(None, (device, arch and f"arch {arch}"))) or "no device"
