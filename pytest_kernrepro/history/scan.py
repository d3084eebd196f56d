"""Reads one result file from end to end, keeps its valid lines and reports the damaged ones."""

from __future__ import annotations

import re
import zlib
from array import array
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any

from pytest_kernrepro.history import FORMAT, lines
from pytest_kernrepro.history.hashing_rules import former_ids
from pytest_kernrepro.history.records import BuildSummary, ResultBatch, RunShard, State, seconds
from pytest_kernrepro.model import Build, digest, from_plain

_VARYING = re.compile(r"/\S+|0x\w+|[-+]?\d[\d.e+-]*")


def scan(file: str, content: Iterable[bytes], states: dict[State, int]) -> tuple[list[RunShard], list[str]]:
    """Return a file's shards (several, if files were concatenated) and its problems. New states join `states`."""
    drafts = [_Draft(file, {})]
    damaged: list[str] = []
    problems: list[str] = []
    end, readable = 0, True
    for number, raw in enumerate(content, 1):
        offset, end = end, end + len(raw)
        try:
            if readable and raw.startswith(lines.START_OF_SCRIPT):
                drafts[-1].add_line(lines.load_script(raw), offset, states)
                continue
            line = lines.loads(raw)
            if line["type"] == "run":
                readable = not (type(line.get("format")) is int and line["format"] > FORMAT)
                if not readable:
                    problems.append(f"format {line['format']} is newer than this kernrepro reads; upgrade to load it")
            if not readable:
                continue
            lines.check(line["type"], line)
        except ValueError as error:
            torn = number > 1 and not raw.endswith(b"\n")
            if readable and raw.strip() and not torn:
                damaged.append(f"line {number}: {error}")
                drafts[-1].damaged = True
            continue
        if line["type"] == "run":
            drafts.append(_Draft(file, line))
        else:
            drafts[-1].add_line(line, offset, states)
    if damaged:
        problems.append(f"damaged, {len(damaged)} line{'s' * (len(damaged) > 1)} left out ({damaged[0]})")
    if not drafts[0].batches:
        del drafts[0]
    elif not damaged:
        problems.append("damaged, the `run` line is missing; its results are read as a partial run")
    if not drafts and not problems:
        problems.append("it holds no run")
    return [draft.finish() for draft in drafts], problems


class _Draft:
    """Collects the lines of one `RunShard`."""

    def __init__(self, file: str, header: Mapping[str, Any]) -> None:
        self.file = file
        self.header = header
        self.run: str = header.get("id") or PurePosixPath(file).stem
        self.time = seconds(header.get("time", "")) or 0.0
        self.finished = self.whole = self.damaged = False
        self.builds: dict[str, BuildSummary] = {}
        self.errors: dict[str, str] = {}
        self.notes: dict[str, list[int]] = {}
        self.scripts: dict[str, tuple[str, str, str]] = {}
        self.former_hashes: dict[str, str | None] = {}
        self.batches: dict[tuple[str, str | None], tuple[float, array[int], array[int]]] = {}

    def add_line(self, line: Mapping[str, Any], offset: int, states: dict[State, int]) -> None:
        kind = line["type"]
        if kind == "result":
            place = (line["stack"], line.get("build"))
            if place not in self.batches:
                self.batches[place] = (seconds(line.get("time", "")) or self.time, array("I"), array("Q"))
            _, indexes, offsets = self.batches[place]
            indexes.append(states.setdefault(self._state(line), len(states)))
            offsets.append(offset)
        elif kind == "script":
            self.scripts[line["id"]] = (line.get("source", ""), line.get("title", ""), line.get("url", ""))
            self.former_hashes[line["id"]] = line.get("former_hash")
        elif kind == "build":
            self.builds[line["id"]] = _summary(line, offset)
        elif kind == "stack" and line.get("error"):
            self.errors[line["name"]] = line["error"]
        elif kind in lines.NOTES:
            self.notes.setdefault(kind, []).append(offset)
        elif kind == "end":
            self.whole = line.get("whole", False)
            self.finished = line.get("finished", self.whole)

    def _state(self, line: Mapping[str, Any]) -> State:
        undescribed = line["verdict"] in ("fail", "changed")
        failure = _VARYING.sub("", "\n".join(line.get("lines", ()))) if undescribed else ""
        observation = line.get("observation") or {}
        return State(
            line["repro"],
            line["case"],
            line["verdict"],
            line.get("role", "bug"),
            line.get("declared_flaky", False),
            line.get("script", ""),
            *self.scripts.get(line["repro"], ("", "", "")),
            observation.get("ending", ""),
            line.get("expected", ""),
            zlib.crc32(failure.encode("utf-8", "replace")) if failure else 0,
            line.get("configs", "all"),
            self.former_hashes.get(line["repro"]),
            observation.get("kernel", ""),
            observation.get("config", ""),
            line.get("bug", ""),
            line.get("bug_title", ""),
            line.get("bug_url", ""),
            line.get("signature", ""),
        )

    def finish(self) -> RunShard:
        batches = tuple(
            ResultBatch(self.file, self.run, stack, build, time, states, offsets, track=stack, build_key=build)
            for (stack, build), (time, states, offsets) in self.batches.items()
        )
        shard = self.header.get("shard")
        intact = bool(self.header) and not self.damaged
        return RunShard(
            file=self.file,
            token=self.header.get("file") or digest(repr((self.header, self.batches))),
            run=self.run,
            time=self.time or min((batch.time for batch in batches), default=0.0),
            k_of_n=(shard[0], shard[1]) if shard else None,
            finished=self.finished and intact,
            whole=self.whole and intact,
            builds=self.builds,
            errors=self.errors,
            batches=batches,
            notes=self.notes,
        )


def _summary(line: Mapping[str, Any], offset: int) -> BuildSummary:
    former = former_ids(from_plain(Build, line))
    return BuildSummary(offset, line["vendor"], line.get("device", ""), line.get("arch", ""), former)
