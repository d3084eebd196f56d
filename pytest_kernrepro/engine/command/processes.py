"""Reads what the processes of a command have recorded."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_kernrepro.guest import wire
from pytest_kernrepro.guest.common import files

Record = dict[str, Any]


@dataclass(frozen=True)
class Process:
    """Holds what the hooks wrote in one process of a command."""

    records: tuple[Record, ...]
    unfinished: tuple[Record, ...]  # written ahead of steps in which the process died or hung, the outermost first
    files: Path  # the hooks' own files; the folder may be absent
    fault: str  # why its failure would say nothing about the build, as for a case
    doubts: tuple[str, ...] = ()  # why, with no device, it may have missed launches or made other ones

    def of_kind(self, kind: str) -> list[Record]:
        return [record for record in self.records if record.get("kind") == kind]


def read_processes(folder: Path) -> tuple[Process, ...]:
    return tuple(_read_process(folder / name) for name in files.names_in(str(folder)))


def _read_process(folder: Path) -> Process:
    steps = sorted(files.names_in(str(folder / wire.UNFINISHED)), key=int)
    records = tuple(_records([folder / wire.RECORDS]))
    unfinished = [record["record"] for record in reversed(records) if record.get("kind") == wire.UNFINISHED]
    unfinished += _records(folder / wire.UNFINISHED / step for step in steps)
    notes = list(_records([folder / "notes"]))
    fault = next((note["fault"] for note in notes if note.get("fault")), "")
    doubts = {key: note[key] for note in notes for key in ("guess", "unlike_card") if key in note}
    return Process(records, tuple(unfinished), folder / wire.FILES, fault, tuple(filter(None, doubts.values())))


def _records(paths: Iterable[Path]) -> Iterator[Record]:
    for line in (line for path in paths for line in files.text(str(path)).split("\n") if line.startswith("{")):
        with contextlib.suppress(ValueError):  # A kill or a full disk has cut it short.
            yield json.loads(line)
