"""Decides what the results folder keeps of a reproducer, which is also what the dashboard can publish."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from pytest_kernrepro.corpus.files import files_of, own_files, script_of
from pytest_kernrepro.corpus.header import holds_tests
from pytest_kernrepro.corpus.project import project_of
from pytest_kernrepro.files.text import MIB
from pytest_kernrepro.guest.common import secrets
from pytest_kernrepro.model import Condition, Entry, Repro, Script, Signature, digest

#: The most text that is kept beside one script.
MAX_KEPT = MIB
_ENTRY_TEXTS = ("bug", "prefix", "title", "url")


def kept_of(repro: Repro, environ: Mapping[str, str]) -> Script:
    """Return the script and the text files that it names, without secrets. Of other files it has only a hash."""
    everything = files_of(repro)
    # A test runs among its project's files, and a copy of some of them would not run.
    beside = own_files(repro) if len(everything) > 1 and not holds_tests(repro) else {}
    beside.pop(repro.path.name, None)
    environ = {**environ, **{name: value for case in repro.cases for name, value in case.env.items()}}
    files, withheld, room = {}, {}, MAX_KEPT
    for name, text in sorted(beside.items(), key=lambda file: len(file[1])):
        if len(text) <= room and not _is_data(name, text):
            files[name] = secrets.redact(text, environ)
            room -= len(text)
        else:
            withheld[name] = digest(text)
    script = script_of(repro, everything)
    title, url, source = (secrets.redact(text, environ) for text in (script.title, script.url, script.source))
    entries = [_plain(entry, environ) for entry in repro.entries if entry.file]
    as_json = json.dumps(entries) if entries else ""
    script = replace(script, title=title, url=url, source=source, files=files, withheld=withheld, entries=as_json)
    if holds_tests(repro):
        return replace(script, path=os.path.relpath(repro.path, project_of(repro.path.parent).root))
    return script


def _plain(entry: Entry, environ: Mapping[str, str]) -> dict[str, object]:
    texts = {name: secrets.redact(getattr(entry, name), environ) for name in _ENTRY_TEXTS}
    conditions = {"when": entry.when, "fixed": entry.fixed}
    return {**texts, **conditions, "cases": entry.cases, "flaky": entry.flaky, "signature": vars(entry.signature)}


def entries_in(text: str) -> tuple[Entry, ...]:
    """Read `Script.entries` again. A damaged text has none."""
    try:
        return tuple(map(_entry, json.loads(text)))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return ()


def _entry(data: Mapping[str, Any]) -> Entry:
    def condition(table: Mapping[str, Any]) -> Condition:
        return {key: tuple(map(str, values)) for key, values in table.items()}

    ending = {name: data["signature"][name] for name in ("raises", "signal", "exit", "hang")}
    return Entry(
        Signature(tuple(map(str, data["signature"]["match"])), **ending),
        when=condition(data["when"]),
        fixed=tuple(map(condition, data["fixed"])),
        cases=tuple(map(str, data["cases"])),
        flaky=bool(data["flaky"]),
        bug=str(data["bug"]),
        prefix=str(data["prefix"]),
        title=str(data["title"]),
        url=str(data["url"]),
    )


def _is_data(name: str, text: str) -> bool:
    """Whether the file may be private: it is hidden, is not text, or lies where `capture` puts a job's tensors."""
    path = PurePosixPath(name)
    is_captured = path.suffix != ".py" and any(folder.startswith("_") for folder in path.parts[:-1])
    is_binary = "\0" in text or text.encode("utf-8", "replace").decode() != text
    return is_captured or is_binary or any(part.startswith(".") for part in path.parts)
