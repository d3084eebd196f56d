"""Notices a run that looked for a file which lies beside the script and did not travel with it."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from pytest_kernrepro.corpus.search import holds_only_scripts, matching
from pytest_kernrepro.guest import wire
from pytest_kernrepro.model import Observation, Repro

_NOT_FOUND = re.compile(
    r"no such file|not found|not exist|(?:cannot|can't|could not|failed to|unable to) (?:open|find|read|load)", re.I
)
_MAX_LINES = 50


def hooks(repro: Repro) -> wire.Hooks:
    """Return the hook that watches the script's look-ups. A folder of nothing but scripts is spared its cost."""
    reaches_further = re.search(r"__file__|\.\./|[\"']\.\.[\"']", repro.source)
    return {} if holds_only_scripts(repro.path.parent) and not reaches_further else {"file_lookups": {}}


def fault_if_files_missed(seen: Observation, notes: wire.Notes, repro: Repro, sent: Collection[str]) -> Observation:
    """Return the observation, with a `fault` if the script would have seen more files in its own folder."""
    missed = sorted({*_looked_up(notes, repro, sent), *_reported_missing(seen, repro)}.difference(sent))
    if not missed:
        return seen
    first = missed[0]
    if any(part.startswith(".") for part in first.split("/")):
        remedy = "hidden files and those outside its folder never travel, so put it there under a visible name"
    else:
        entry = f"{first}/*" if (repro.path.parent / first).is_dir() else first
        remedy = f"name what it needs in a line such as FILES = [{entry!r}], and have it look for nothing else"
    names = ", ".join(missed[:10]) + (f" and {len(missed) - 10} more" if missed[10:] else "")
    return replace(seen, fault=f"the script looked for {names}, which did not travel with it: {remedy}")


def _looked_up(notes: wire.Notes, repro: Repro, sent: Collection[str]) -> Iterator[str]:
    sought = {(kind, pattern) for kind, pattern in notes.get("sought", ())}
    for kind, pattern in sought:
        if ("made", pattern) in sought:
            continue
        is_listing = kind == "listing"
        for name in matching(repro.path, f"{pattern}/*" if is_listing else pattern, anywhere=True):
            has_arrived = any(each.startswith(f"{name}/") for each in sent)
            is_other_script = name.endswith(".py") and "/" not in name
            if not has_arrived and "__pycache__" not in name and not (is_listing and is_other_script):
                yield name


def _reported_missing(seen: Observation, repro: Repro) -> Iterator[str]:
    """Yield the files that a failed run's output calls missing. The hook cannot see native code or other programs."""
    if seen.clean:
        return
    lines = f"{seen.log}\n{seen.message}".split("\n")[::-1]
    for line in [line for line in lines if len(line) < 2000 and _NOT_FOUND.search(line)][:_MAX_LINES]:
        for word in re.findall(r"[\w.+/-]*\w\.\w+", line):
            yield from (n for n in matching(repro.path, glob.escape(word)) if os.path.isfile(repro.path.parent / n))
