"""Works out when each build was in use, which build it replaced, and what failed on it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pytest_kernrepro.dashboard.facts import Facts
from pytest_kernrepro.history.compare import Side, compare
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import known
from pytest_kernrepro.history.records import FAILING, ResultBatch, State
from pytest_kernrepro.history.timeline import place_of
from pytest_kernrepro.model import digest
from pytest_kernrepro.rules.grouping import key_of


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


def fingerprint(facts: Facts, period: BuildPeriod) -> str:
    """Return a hash that changes whenever the build's page would."""
    history = facts.history
    places = {place_of(history, batch) for batch in period.batches}
    left_out = [repro for repro, own in facts.bugs.left_out.items() if own and places.intersection(own)]
    batches = [*period.batches, *(period.before.batches if period.before else ())]
    files = [(s.file, s.track, s.build, s.build_key, s.run, s.misdated, history.checksums[s.file]) for s in batches]
    return digest(repr((files, left_out, period.after, history.build(period.id) is None)))


def contents(facts: Facts, period: BuildPeriod) -> dict[str, Any]:
    """Return the values of a build's page."""
    history = facts.history
    refs = [ref for _, ref in sorted(known(history, period.batches).items())]
    left_out = facts.bugs.left_out
    failing = [ref for ref in refs if ref.state.verdict in FAILING | {"flaky"}]
    failing = [ref for ref in failing if place_of(history, ref.batch) not in left_out.get(ref.state.repro, ())]
    return {
        "period": period,
        "build": history.build(period.id),
        "found": period.before and compare(history, period.before.side, period.side),
        "counts": Counter(ref.state.verdict for ref in refs),
        "partial": sum(ref.state.partial for ref in refs),
        "failing": _by_way_of_failing(ref.state for ref in failing),
    }


def _by_way_of_failing(states: Iterable[State]) -> list[list[State]]:
    """Put the tests that show one bug together. Each case of a script stays by itself."""
    groups: dict[object, list[State]] = {}
    for state in states:
        groups.setdefault((state.verdict, key_of(state) or state[:2]), []).append(state)
    return list(groups.values())
