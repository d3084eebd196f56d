"""Finds what changed between two sets of results."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_kernrepro.files.text import quoted, suggest
from pytest_kernrepro.history import components
from pytest_kernrepro.history.display import minute
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import last_of_each_state, newest
from pytest_kernrepro.history.records import CLEAN, FAILING, OBSERVED, Key, ResultBatch, ResultRef
from pytest_kernrepro.history.timeline import Change, comparable, follows, place_of, step
from pytest_kernrepro.model import KernreproError

#: Worst first.
ORDER = ("regressed", "broken", "changed", "flaky", "fixed")
_SHORTEST_PREFIX = 4


@dataclass(frozen=True)
class Side:
    """One of the two sets of results that are compared."""

    name: str
    batches: Sequence[ResultBatch]  # oldest first

    @property
    def build(self) -> str | None:
        return next((batch.build for batch in reversed(self.batches) if batch.build), None)

    @property
    def build_key(self) -> str | None:
        return next((batch.build_key for batch in reversed(self.batches) if batch.build_key), None)


@dataclass(frozen=True)
class Comparison:
    a: Side
    b: Side
    compared: int  # how many cases were observed on both sides
    changes: list[Change]
    components: list[components.Component]
    unneeded: list[Key]  # the workarounds that B no longer needs
    only_a: list[ResultRef]  # observed in A; skipped, in error or not run in B
    only_b: list[ResultRef]  # failing or flaky in B, and not observed in A
    clean_only_b: list[ResultRef]  # clean in B, and not observed in A
    same_mode: bool
    same_hardware: bool

    @property
    def uncompared(self) -> list[ResultRef]:
        """One result of each case that could not be compared, with B's failures first."""
        return [*self.only_b, *self.only_a, *self.clean_only_b]

    @property
    def worse(self) -> bool:
        """Whether B fails where A did not, or fails in a new way that no header describes."""
        return any(_is_worse(change) for change in self.changes)


def _is_worse(change: Change) -> bool:
    if change.kind == "flaky":
        return change.before is not None and change.before.state.verdict in CLEAN
    return change.kind != "fixed" and not (change.kind == "changed" and change.after.state.verdict == "xfail")


def compare(history: History, a: Side, b: Side, *, in_time: bool = False) -> Comparison:
    """Compare each case's last result on two sides. With `in_time`, it is only their dates that put A before B."""
    old, new = newest(history, a.batches, OBSERVED), newest(history, b.batches, OBSERVED)
    now_full = {key for key in old.keys() & new.keys() if old[key].state.partial and new[key].state.configs == "all"}
    old.update(full_runs(history, a, now_full))
    both = [
        key
        for key in sorted(old.keys() & new.keys())
        if comparable(old[key].state, new[key].state) and (not in_time or follows(old[key], new[key]))
    ]
    only_b = {key: new[key] for key in new.keys() - set(both) if new[key].state.verdict not in CLEAN}
    changes = [Change(kind, old[key], new[key]) for key in both if (kind := step(old[key].state, new[key].state))]
    batches = {ref.batch for key in both for ref in (old[key], new[key])}
    same_mode = len({place_of(history, batch)[2] for batch in batches}) < 2
    builds = filter(None, (history.build(id) for id in {batch.build for batch in batches}))
    tracks = {batch.track for batch in batches}
    same_hardware = len(tracks) < 2 or len({(build.device, build.arch) for build in builds}) < 2
    # The name still stands for the machine where the bug is, so that machine still needs the workaround.
    name_clash = len(tracks) > len({batch.stack for batch in batches})
    # A clean run on an earlier build is no reason to delete a workaround.
    current = {k: new[k] for k in both if new[k].state.verdict not in CLEAN or new[k].batch.build_key == b.build_key}
    return Comparison(
        a=a,
        b=b,
        compared=len(both),
        changes=sorted(changes, key=lambda change: ORDER.index(change.kind)),
        components=history.difference(a.build_key, b.build_key),
        unneeded=_unneeded(history, old, current | only_b) if same_mode and not name_clash else [],
        only_a=[old[key] for key in sorted(old.keys() - set(both) - only_b.keys())],
        only_b=[only_b[key] for key in sorted(only_b)],
        clean_only_b=[new[key] for key in sorted(new.keys() - old.keys() - only_b.keys())],
        same_mode=same_mode,
        same_hardware=same_hardware,
    )


def full_runs(history: History, side: Side, wanted: set[Key]) -> dict[Key, ResultRef]:
    """Return the side's last observed result of each wanted case, leaving out partial ones."""
    found: dict[Key, ResultRef] = {}
    for ref in last_of_each_state(history, side.batches) if wanted else ():
        if ref.state[:2] in wanted and ref.state.verdict in OBSERVED and not ref.state.partial:
            found.setdefault(ref.state[:2], ref)
    return found


def _unneeded(history: History, old: Mapping[Key, ResultRef], new: Mapping[Key, ResultRef]) -> list[Key]:
    """Return the workarounds of reproducers whose bug cases failed in A and run clean, unedited, in B."""
    bugs = [(key, ref) for key, ref in old.items() if ref.state.role == "bug" and ref.state.verdict in FAILING]
    cured = {key[0] for key, _ in bugs}
    cured -= {key[0] for key, ref in bugs if key not in new or new[key].state.script != ref.state.script}
    cured -= {key[0] for key, ref in new.items() if ref.state.role == "bug" and ref.state.verdict not in CLEAN}
    scripts = {(key[0], ref.state.script) for key, ref in new.items() if key[0] in cured}
    return sorted({s[:2] for s in history.states if s.role == "workaround" and (s.repro, s.script) in scripts})


def with_previous_runs(history: History, since: float | None = None) -> list[Comparison]:
    """Compare each track's last run, or all its runs from `since` on, with what was known before."""
    found = []
    for track, batches in sorted(history.tracks.items()):
        recent = [b for b in batches if (b.run == batches[-1].run if since is None else b.time >= since)]
        earlier = [b for b in batches if (b.run != batches[-1].run if since is None else b.time < since)]
        found.append(compare(history, _dated_side(track, earlier), _dated_side(track, recent), in_time=True))
    return found


def _dated_side(stack: str, batches: Sequence[ResultBatch]) -> Side:
    return Side(f"{stack} at {minute(batches[-1].time)}" if batches else stack, batches)


def between(history: History, first: str, second: str) -> list[Comparison]:
    """Compare two stacks, builds or runs. A run of several stacks is compared stack by stack."""
    a, b = _sides_named(history, first), _sides_named(history, second)
    if len(a) == len(b) == 1:
        pairs = [(*a.values(), *b.values())]
    elif split := next((name for name in (first, second) if name in history.stacks and name not in history.tracks), ""):
        tracks = sorted({batch.track for batch in history.stacks[split]})
        raise KernreproError(f"{quoted(split)} has stood for different hardware: name one of {quoted(tracks)}")
    else:
        pairs = [(a.get(stack, Side(first, ())), b.get(stack, Side(second, ()))) for stack in sorted(a | b)]
    found = [compare(history, *pair) for pair in pairs]
    if not any(comparison.compared for comparison in found):
        raise KernreproError(f"no case has a verdict in both {first} and {second}, so there is nothing to compare")
    return found


def _sides_named(history: History, name: str) -> dict[str, Side]:
    """Return the sides that a name stands for, by track."""
    tracks = {track: batches for track, batches in history.tracks.items() if name in (track, batches[0].stack)}
    if tracks:
        return {track: Side(track, batches) for track, batches in tracks.items()}
    if any(name in run.stacks for run in history.runs):
        raise KernreproError(f"the stack {quoted(name)} has never given a result: `kernrepro status` says why")
    builds = {batch.build for batch in history.batches if batch.build}
    runs = {run.id for run in history.runs}
    file = os.path.basename(name).removesuffix(".jsonl") + ".jsonl"
    matches = {name} & (builds | runs)
    matches = matches or {run.id for run in history.runs for s in run.shards if os.path.basename(s.file) == file}
    matches = matches or {id for id in builds | runs if len(name) >= _SHORTEST_PREFIX and id.startswith(name)}
    if len(matches) > 1:
        raise KernreproError(f"{quoted(name)} could be any of {quoted(sorted(matches))}: give more of the id")
    if not matches:
        hint = suggest(name, filter(str.isprintable, history.stacks))
        raise KernreproError(
            f"{history.folder} has no stack, build or run {quoted(name)}. `kernrepro status` shows ids; {hint}"
        )
    [id] = matches
    if id in builds:
        batches = [batch for batch in history.batches if batch.build == id]
        return {batches[-1].track: Side(f"build {id}", batches)}
    by_track = {track: [batch for batch in batches if batch.run == id] for track, batches in history.tracks.items()}
    return {track: Side(f"{track} in run {id}", batches) for track, batches in by_track.items() if batches}
