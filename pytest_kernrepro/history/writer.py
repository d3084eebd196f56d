"""Writes one run's file, a whole line at a time."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from pytest_kernrepro import __version__
from pytest_kernrepro.history import FORMAT, texts
from pytest_kernrepro.model import Build, KernreproError, Observation, Result, Script, digest

#: A text up to this long stays in its line, where it costs less than a file would.
_INLINE = 120
_ALWAYS = ("role", "duration", "configs")


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class RunWriter:
    """Writes the file of one run, or of one shard of it. Files that share a `run_id` are read as one run."""

    def __init__(self, folder: Path, *, run_id: str | None = None, shard: tuple[int, int] | None = None) -> None:
        started = now()
        # Unique even under a given id, so that copying folders together never overwrites a file.
        name = f"{re.sub(r'[-:]', '', started[:19])}Z-{os.urandom(4).hex()}"
        parts = [name, re.sub(r"[^A-Za-z0-9_.]+", "_", run_id or "")[:64], "{}of{}".format(*shard) if shard else ""]
        self.id = run_id or name
        self.path = Path(folder) / f"{'-'.join(filter(None, parts))}.jsonl"
        self._declared: set[object] = set()
        self._write_failed = False
        with self._writing():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("xb", buffering=0)
        header = {"format": FORMAT, "id": self.id, "file": name, "time": started, "kernrepro": __version__}
        try:
            self._line("run", {**header, "shard": shard} if shard else header)
        except KernreproError:
            self._file.close()
            self.path.unlink()
            raise

    def build(self, build: Build) -> None:
        if build.id not in self._declared:
            self._line("build", {"id": build.id, **dataclasses.asdict(build)})
            self._declared.add(build.id)

    def script(self, script: Script) -> None:
        if script not in self._declared:
            with self._writing():
                files = {name: self._store(text) for name, text in script.files.items()}
                stored = {"source": self._store(script.source), "files": files}
                stored["entries"] = script.entries and self._store(script.entries)
                self._line("script", {**vars(script), **stored})
            self._declared.add(script)

    def note(self, kind: str, fields: Mapping[str, Any]) -> None:
        """Write a line of one of the types in `lines.NOTES`."""
        self._line(kind, fields)

    def stack(self, name: str, build: Build | None, error: str = "") -> None:
        """Record a stack's build, or why it could not be probed."""
        if build:
            self.build(build)
        fact = (name, build.id if build else None, error)
        if fact not in self._declared:
            self._line("stack", {"name": name, "build": fact[1], **({"error": error} if error else {})})
            self._declared.add(fact)

    def add(self, result: Result, build: Build | None, script: Script | None) -> None:
        if build:
            self.stack(result.stack, build)
        if script:
            self.script(script)
        with self._writing():
            line = {**_without_defaults(result), "time": result.time or now()}
            if result.observation:
                line["observation"] = self._observation(result.observation)
            self._line("result", line)

    def close(self, whole: bool, *, finished: bool = False) -> None:
        """End the file. `finished`: each selected case has its result. `whole`: and every case was selected."""
        if not self._file.closed:
            with self._writing(), self._file:
                kept = not self._write_failed
                self._line("end", {"time": now(), "whole": whole and kept, "finished": (whole or finished) and kept})
                os.fsync(self._file.fileno())

    def _store(self, text: str) -> str:
        return texts.store(self.path.parent, digest(text), text)

    def _observation(self, observation: Observation) -> dict[str, Any]:
        folder = self.path.parent
        ir, duration = _relative_to(folder, observation.ir), round(observation.duration, 3)
        fields = _without_defaults(dataclasses.replace(observation, ir=ir, duration=duration))
        for key in texts.LONG_FIELDS:
            if len(fields.get(key, "")) > _INLINE:
                text = fields.pop(key)
                fields.setdefault("texts", {})[key] = texts.store(folder, texts.log_name(text), text)
                if key == "log" and fields["texts"][key] != digest(text):
                    fields["log_hash"] = digest(text)
        return {"ending": observation.ending, **fields}

    def _line(self, kind: str, fields: Mapping[str, Any]) -> None:
        data = (json.dumps({"type": kind, **fields}) + "\n").encode()
        with self._writing():
            start = self._file.tell()
            try:
                while data:
                    data = data[self._file.write(data) :]
            except OSError:
                # Half a line would take the next one with it, should the disk recover.
                self._file.truncate(self._file.seek(start))
                raise

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except KernreproError:
            self._write_failed = True
            raise
        except OSError as error:
            self._write_failed = True
            raise KernreproError(
                f"cannot write results to {self.path.parent}: {error.strerror or error}. Make room there, make it "
                "writable, or name another folder with --results (--kernrepro-results for pytest)"
            ) from error


def _without_defaults(record: Result | Observation) -> dict[str, Any]:
    """Return the record's fields, without those that only repeat a default."""
    values = ((field, getattr(record, field.name)) for field in dataclasses.fields(record))
    return {field.name: value for field, value in values if value != field.default or field.name in _ALWAYS}


def _relative_to(folder: Path, path: str) -> str:
    """Return the path from the results folder, or "" for one that would mean nothing on another machine."""
    if not os.path.isabs(path) and not os.path.exists(path):
        return path
    resolved, root = Path(path).resolve(), folder.resolve()
    return resolved.relative_to(root).as_posix() if resolved.is_relative_to(root) else ""
