"""Describes each stack and build for the browser, which compares any two of them as `history.compare` does."""

from __future__ import annotations

from collections import defaultdict
from operator import attrgetter

from pytest_kernrepro.dashboard.facts import Facts
from pytest_kernrepro.history import components
from pytest_kernrepro.history.compare import Side, full_runs
from pytest_kernrepro.history.export import Plain
from pytest_kernrepro.history.latest import newest
from pytest_kernrepro.history.records import OBSERVED, ResultBatch, ResultRef
from pytest_kernrepro.history.timeline import place_of

#: The fields of a `State` that `changes.js` reads, in the order in which it reads them.
_FIELDS = attrgetter(
    "verdict", "role", "ending", "expected", "failure_checksum", "declared_flaky", "configs", "source", "script"
)


def describe(facts: Facts, side: Side) -> Plain:
    """Return the side's build and results. Each case has its last result, last observed one and last full one."""
    history = facts.history
    last, observed = newest(history, side.batches), newest(history, side.batches, OBSERVED)
    full = full_runs(history, side, {key for key, ref in observed.items() if ref.state.partial})
    places: dict[ResultBatch, int] = {}
    results: dict[tuple[object, ...], int] = {}

    def number(ref: ResultRef | None) -> int | None:
        if ref is None:
            return None
        fields = (places.setdefault(ref.batch, len(places)), *_FIELDS(ref.state))
        return results.setdefault(fields, len(results))

    cases: dict[str, list[object]] = defaultdict(list)
    for key in sorted(last):
        cases[key[0]].append([key[1], number(last[key]), number(observed.get(key)), number(full.get(key))])
    build = history.build(side.build_key)
    return {
        "build": side.build,
        "key": side.build_key,
        "label": facts.label(side.build),
        "components": list(components.of(build).items()) if build else None,
        "places": [_place(facts, batch) for batch in places],
        "results": list(results),
        "cases": list(cases.items()),
    }


def _place(facts: Facts, batch: ResultBatch) -> Plain:
    build = facts.history.build(batch.build)
    return {
        "stack": batch.stack,
        "track": batch.track,
        "mode": place_of(facts.history, batch)[2],
        "build": batch.build,
        "key": batch.build_key,
        "hardware": build and f"{build.device} {build.arch}",
    }


def reproducers(facts: Facts) -> list[object]:
    """Return each reproducer's id, page and title, and its workarounds with the scripts that had them."""
    workarounds: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for state in facts.history.states:
        if state.role == "workaround":
            workarounds[state.repro].add((state.case, state.script))
    return [[each.id, *each.link, sorted(workarounds[each.id])] for each in facts.reproducers]
