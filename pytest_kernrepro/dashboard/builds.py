"""The builds in the order in which each stack met them."""

from __future__ import annotations

from dataclasses import dataclass, field

from pytest_kernrepro.history.compare import Side
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.records import ResultBatch
from pytest_kernrepro.model import digest


@dataclass(eq=False)
class BuildPeriod:
    """One build's time on record."""

    id: str
    before: BuildPeriod | None  # what its first stack held until then
    batches: list[ResultBatch] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    @property
    def side(self) -> Side:
        return Side(self.id, self.batches)

    @property
    def stacks(self) -> list[str]:
        return sorted({batch.track for batch in self.batches})

    @property
    def runs(self) -> int:
        return len({batch.run for batch in self.batches})


def stays(history: History) -> dict[str, BuildPeriod]:
    found: dict[str, BuildPeriod] = {}
    held: dict[str, BuildPeriod] = {}
    for batch in history.batches:
        if batch.build is None:
            continue
        if batch.build not in found:
            found[batch.build] = BuildPeriod(batch.build, held.get(batch.track))
            if batch.track in held:
                held[batch.track].after.append(batch.build)
        held[batch.track] = found[batch.build]
        found[batch.build].batches.append(batch)
    return found


def fingerprint(history: History, stay: BuildPeriod) -> str:
    """Changes whenever the build's page would."""
    batches = [*stay.batches, *(stay.before.batches if stay.before else ())]
    files = [(s.file, s.track, s.build, s.build_key, s.run, s.misdated, history.checksums[s.file]) for s in batches]
    return digest(repr((files, stay.after, history.build(stay.id) is None)))
