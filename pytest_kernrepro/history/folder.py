"""Opens a results folder for queries."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from pytest_kernrepro.history import components, index, lines, runs, texts, tracks
from pytest_kernrepro.history.display import shown_verdict, with_configs
from pytest_kernrepro.history.records import ResultBatch, ResultRef, RunShard, State
from pytest_kernrepro.model import Build, KernreproError, Result, Script, digest, from_plain

LOG_IS_MISSING = "The log is not in the results folder; these are its identifying lines."
LOG_IS_ANOTHER_RUNS = "Addresses, temporary names, process ids and times are those of another run with the same log."


def load(folder: Path, wanted: Callable[[str], bool] | None = None) -> History:
    """Read the wanted stacks' results from the folder and its subfolders. A folder that does not exist has none."""
    if folder.exists() and not folder.is_dir():
        raise KernreproError(f"{folder} is a file: name the folder that holds the result files")
    return History(folder, wanted)


def result_files(folder: Path) -> list[str]:
    found = []
    for place, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in ("texts", "ir") and not name.startswith(".")]
        within = os.path.relpath(place, folder)
        found += [
            os.path.normpath(os.path.join(within, name))
            for name in names
            if name.endswith(".jsonl") and not name.startswith(".") and os.path.isfile(os.path.join(place, name))
        ]
    return sorted(found)


class History:
    """The runs of a folder. Details stay on disk until `result`, `build` or `source` asks for them."""

    def __init__(self, folder: Path, wanted: Callable[[str], bool] | None) -> None:
        self.folder = folder
        self.wants = wanted or (lambda stack: True)
        self.states, scanned = index.read(folder, result_files(folder))
        self.checksums = {name: file.checksum for name, file in scanned.items()}
        self._converted = {name for name, file in scanned.items() if file.converted}
        shards, copies = runs.without_copies(shard for file in scanned.values() for shard in file.shards)
        shards, misdated = runs.set_back(shards, time.time())
        shards, clashes = tracks.assign(shards)
        damage = [f"{name}: {problem}" for name, file in scanned.items() for problem in file.problems]
        #: A sentence on each file that is damaged, duplicated, too new or misdated, and on each clash of stack names.
        self.problems = [*damage, *copies, *misdated, *clashes]
        self.runs = [run.only(wanted) if wanted else run for run in runs.join(shards)]
        by_token = {shard.token: run.id for run in self.runs for shard in run.shards}
        #: The id of the run in each file that could be read, copies included.
        self.run_of = {shard.file: by_token[shard.token] for file in scanned.values() for shard in file.shards}
        batches = (batch for run in self.runs for shard in run.shards for batch in shard.batches)
        #: Oldest first, like `runs`.
        self.batches = sorted(batches, key=lambda batch: batch.time)
        self.states = _with_present_hashes(self.states, self.batches)
        self.stacks: dict[str, list[ResultBatch]] = {}
        #: The same batches by `ResultBatch.track`. Only results of one track replace or follow one another.
        self.tracks: dict[str, list[ResultBatch]] = {}
        for batch in self.batches:
            self.stacks.setdefault(batch.stack, []).append(batch)
            self.tracks.setdefault(batch.track, []).append(batch)
        self._build_lines = {id: (shard.file, line.offset) for shard in shards for id, line in shard.builds.items()}
        self.build, self.label, self.difference = cache(self._build), cache(self._label), cache(self._difference)
        self._line = lru_cache(maxsize=1)(self._read_line)  # `result` and `log_note` are called one after the other
        self._scripts = lru_cache(maxsize=32)(self._read_scripts)

    def refs_of(self, *repros: str) -> Iterator[ResultRef]:
        """Yield every result of these reproducers, oldest first."""
        ids = set(repros)
        wanted = {number for number, state in enumerate(self.states) if state.repro in ids}
        for batch in self.batches:
            for number, offset in zip(batch.states, batch.offsets, strict=True):
                if number in wanted:
                    yield ResultRef(batch, self.states[number], offset)

    def notes(self, kind: str) -> Iterator[tuple[RunShard, dict[str, Any]]]:
        """Yield each line of one of the types in `lines.NOTES` with the shard that holds it, oldest first."""
        for shard in (shard for run in self.runs for shard in run.shards):
            for offset in shard.notes.get(kind, ()):
                yield shard, self._read_line(kind, shard.file, offset)

    def _build(self, id: str | None) -> Build | None:
        """Return the facts of a build, or None when no file has them."""
        return from_plain(Build, self._read_line("build", *self._build_lines[id])) if id in self._build_lines else None

    def _label(self, id: str | None) -> str:
        return components.label(build) if (build := self.build(id)) else "unknown build"

    def hash_of(self, script: Script) -> str:
        """Return the `State.script` of this version of a script in the results, which may be the first release's."""
        rehashed = any(state.repro == script.id and state.former_script is not None for state in self.states)
        return script.hash if rehashed else script.former_hash or script.hash

    def outcome(self, ref: ResultRef) -> str:
        """Return the verdict as it is shown, with how a failure ended."""
        build = self.build(ref.batch.build)
        return with_configs(shown_verdict(ref.state.outcome, build.mode if build else None), ref.state.configs)

    def _difference(self, before: str | None, after: str | None) -> list[components.Component]:
        """Return what differs between two builds, each given as a batch's `build_key`."""
        return components.differing(self.build(before), self.build(after))

    def line(self, ref: ResultRef) -> dict[str, Any]:
        """Return a result's line as it is stored."""
        return self._line("result", ref.batch.file, ref.offset)

    def result(self, ref: ResultRef) -> Result:
        """Read the whole result, with the stored texts that the folder has. `observation.ir` becomes a real path."""
        line = self.line(ref)
        result = from_plain(Result, {"build": None, **line})
        if result.observation is None:
            return result
        names: Mapping[str, str] = line["observation"].get("texts", {})
        found: dict[str, Any] = {key: self._text(ref, names[key]) for key in texts.LONG_FIELDS if key in names}
        if "log" in found and not found["log"]:
            found["log"] = "\n".join(result.lines)
        found["ir"] = self._ir(ref, result.observation.ir)
        return replace(result, observation=replace(result.observation, **found))

    def log_note(self, ref: ResultRef) -> str:
        """Say how the log that `result` gives differs from the one that this run printed, or return ""."""
        observation = self.line(ref).get("observation") or {}
        name = observation.get("texts", {}).get("log")
        if name is None:
            return ""
        log = self._text(ref, name)
        if not log:
            return LOG_IS_MISSING
        if digest(log) != observation.get("log_hash", name):
            return LOG_IS_ANOTHER_RUNS
        return ""

    def source(self, ref: ResultRef) -> str:
        """Return the script as it was when it gave this result, or "" if the folder lacks it."""
        return self._text(ref, ref.state.source)

    def script_line(self, file: str, repro: str) -> Mapping[str, Any]:
        """Return what a result file says of a reproducer, which is nothing if it has no `script` line for it."""
        return self._scripts(file).get(repro, {})

    def text(self, file: str, name: str) -> str | None:
        """Return a stored text that a result file names, or None if the folder lacks it."""
        beside = texts.fetch((self.folder / file).parent, name)
        return texts.fetch(self.folder, name) if beside is None else beside

    def _text(self, ref: ResultRef, name: str) -> str:
        return self.text(ref.batch.file, name) or ""

    def _read_scripts(self, file: str) -> dict[str, Mapping[str, Any]]:
        try:
            return lines.scripts_in(os.path.join(self.folder, file), file in self._converted)
        except OSError:
            return {}

    def _ir(self, ref: ResultRef, name: str) -> str:
        if not name.startswith("ir/") or ".." in name:
            return ""
        path = (self.folder / ref.batch.file).parent / name
        return str(path) if os.path.isdir(path) else ""

    def _read_line(self, kind: str, file: str, offset: int) -> dict[str, Any]:
        path = os.path.join(self.folder, file)
        try:
            line = lines.load_at(path, offset, file in self._converted)
            lines.check(kind, line)
        except (OSError, ValueError):
            raise KernreproError(f"{path} changed while it was being read: run the command again") from None
        return line


def _with_present_hashes(states: list[State], batches: Iterable[ResultBatch]) -> list[State]:
    """Give each result of the first release the hash that its script first got later. The batches are oldest first.

    A script must not count as edited when its hash changed only because more files are hashed now.
    """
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
