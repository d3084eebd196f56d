"""Stops a script from counting as edited when its hash changed only because more files are hashed now."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pytest_kernrepro.history.records import ResultBatch, State
from pytest_kernrepro.model import Script


def with_present_hashes(states: list[State], batches: Iterable[ResultBatch]) -> list[State]:
    """Give each result of the first release the hash that its script first got later. The batches are oldest first."""
    old = {(state.repro, state.script) for state in states if state.former_script is None}
    successors = {
        number: key
        for number, state in enumerate(states)
        if state.former_script is not None and (key := (state.repro, state.former_script or state.script)) in old
    }
    if not any(states[number].former_script for number in successors):
        return states
    hashes: dict[tuple[str, str], str] = {}
    for batch in batches:
        for number in sorted(successors.keys() & batch.states):
            hashes.setdefault(successors.pop(number), states[number].script)
        if not successors:
            break
    return [
        state._replace(script=hashes.get((state.repro, state.script), state.script))
        if state.former_script is None
        else state
        for state in states
    ]


def hash_on_record(states: Sequence[State], script: Script) -> str:
    """Return the hash that this version of a script has in the results, which may all be the first release's."""
    rehashed = any(state.repro == script.id and state.former_script is not None for state in states)
    return script.hash if rehashed else script.former_hash or script.hash
