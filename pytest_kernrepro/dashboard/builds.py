"""Works out when each build was in use, and which build it replaced."""

from __future__ import annotations

from dataclasses import dataclass, field

from pytest_kernrepro.history.compare import Side
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.records import ResultBatch
from pytest_kernrepro.model import digest


@dataclass(eq=False)
class BuildPeriod:
    """Holds the results of one build, and links to the builds before and after it."""

    id: str
    before: BuildPeriod | None  # the build that it replaced on the first stack that had it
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


def periods(history: History) -> dict[str, BuildPeriod]:
    found: dict[str, BuildPeriod] = {}
    current: dict[str, BuildPeriod] = {}
    for batch in history.batches:
        if batch.build is None:
            continue
        if batch.build not in found:
            found[batch.build] = BuildPeriod(batch.build, current.get(batch.track))
            if batch.track in current:
                current[batch.track].after.append(batch.build)
        current[batch.track] = found[batch.build]
        found[batch.build].batches.append(batch)
    return found


def fingerprint(history: History, period: BuildPeriod) -> str:
    """Return a hash that changes whenever the build's page would."""
    batches = [*period.batches, *(period.before.batches if period.before else ())]
    files = [(s.file, s.track, s.build, s.build_key, s.run, s.misdated, history.checksums[s.file]) for s in batches]
    return digest(repr((files, period.after, history.build(period.id) is None)))
