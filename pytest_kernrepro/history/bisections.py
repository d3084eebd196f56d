"""Writes and reads the answers of `kernrepro bisect --record`."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.records import RunShard
from pytest_kernrepro.history.writer import RunWriter
from pytest_kernrepro.model import Build, Script


@dataclass(frozen=True)
class Bisection:
    """Names the two releases between which a bug came or went."""

    repro: str
    case: str
    change: str  # "fixed" or "broken"
    last_old: str
    first_new: str
    old_build: str
    new_build: str
    script: str = ""  # `Script.hash`
    former_script: str = ""  # `Script.former_hash`
    stacks: Sequence[str] = ()  # those of the two releases
    package: str = ""  # whose releases were tried; "" if stacks were
    between: Sequence[str] = ()  # none of these could be judged
    tried: Mapping[str, str] = field(default_factory=dict)  # each release's outcome, oldest first


def record(folder: Path, found: Bisection, script: Script, builds: Iterable[Build]) -> Path:
    """Write a file with no results, so that an old release never becomes a stack's latest build."""
    writer = RunWriter(folder)
    writer.script(script)
    for build in builds:
        writer.build(build)
    writer.note("bisection", vars(found))
    writer.close(whole=False, finished=True)
    return writer.path


def read(history: History) -> Iterator[tuple[RunShard, Bisection]]:
    """Yield each answer on the wanted stacks with the shard that holds it, oldest first."""
    names = {each.name for each in dataclasses.fields(Bisection)}
    for shard, line in history.notes("bisection"):
        if all(map(history.wants, line.get("stacks", ()))):
            yield shard, Bisection(**{name: line[name] for name in names & line.keys()})
