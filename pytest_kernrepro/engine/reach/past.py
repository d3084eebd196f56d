"""Reads from a failure, or from the results folder, where a case failed."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_kernrepro import corpus
from pytest_kernrepro.engine.reach.places import Place
from pytest_kernrepro.model import CORE_PACKAGES, Build, Case, KernreproError, Observation, Repro, Signature
from pytest_kernrepro.rules import signature

_FRAME = re.compile(r'^  File "(.*)", line (\d+),? in (.*)', re.MULTILINE)
#: A function of the standard library, or one of ours.
_NO_PACKAGE = re.compile(r"<frozen |<tmp>/|.*/python3\.\d+/(?!(site|dist)-packages/)|.*/(_pytest|pluggy)/")
#: So many of the newest failures are looked at for one that has a signature of the present header.
_MOST_FAILURES = 20


def place_in(observed: Observation, own_files: Collection[str]) -> Place:
    """Return where a run failed, as far as its frames show."""
    calls: list[tuple[str, int]] = []
    for file, line, function in _frames(observed, own_files):
        if file in own_files:
            calls.append((file, int(line)))
        elif calls and not _NO_PACKAGE.match(file):
            return Place(tuple(calls), function, observed.kernel)  # whether a package calls back is its own affair
    return Place(tuple(calls), None, observed.kernel)


def _frames(observed: Observation, own_files: Collection[str]) -> list[tuple[str, str, str]]:
    """Return the frames of the failure, outermost first."""
    if observed.exit_calls:
        return [(call.rpartition(":")[0], call.rpartition(":")[2], "") for call in observed.exit_calls]
    if observed.signal or observed.timed_out:
        threads = re.split(r"^(?=(?:Current t|T)hread )", observed.where, flags=re.MULTILINE)
        threads.sort(key=lambda text: not text.startswith("Current"))
        stacks = [_FRAME.findall(text)[::-1] for text in threads]
    elif observed.exception:
        stacks = [_FRAME.findall(signature.plain(observed.log).rpartition("Traceback (most recent call last)")[2])]
    else:
        return []
    return next((stack for stack in stacks if any(frame[0] in own_files for frame in stack)), [])


def on_build(place: Place, repro: Repro, failed_on: Build, build: Build) -> Place:
    """Return the place that another build must reach. A library's new release may launch another kernel."""

    def libraries(of: Build) -> dict[str, str]:
        return {name: version for name, version in of.packages.items() if name not in CORE_PACKAGES}

    is_own = re.search(rf"\bdef {re.escape(place.kernel)}\(", repro.source)
    if failed_on.mode == build.mode and (is_own or libraries(failed_on) == libraries(build)):
        return place
    return replace(place, kernel="")


def recorded(
    results: Path, repro: Repro, case: Case, stack_name: str, build: Build, signatures: Sequence[Signature]
) -> Place | None:
    """Return where this version of the script last showed one of the signatures, on a build of this kind."""
    from pytest_kernrepro.history import folder, records

    files = corpus.files_of(repro)
    try:
        history = folder.load(results)
        script = history.hash_of(corpus.script_of(repro, files))
        failures = [
            (ref, failed_on)
            for ref in history.refs_of(repro.id)
            if ref.state.case == case.name and ref.state.verdict in records.FAILING
            if ref.state.script == script
            if (failed_on := history.build(ref.batch.build))
            if (failed_on.vendor, failed_on.mode, failed_on.arch) == (build.vendor, build.mode, build.arch)
        ]
        failures.sort(key=lambda failure: failure[0].batch.stack == stack_name)
        for ref, failed_on in failures[: -_MOST_FAILURES - 1 : -1]:
            observed, source = history.result(ref).observation, history.source(ref)
            if observed and source and any(signature.matches(each, observed) for each in signatures):
                place = _moved(place_in(observed, files), repro, source)
                return on_build(place, repro, failed_on, build)
    except (KernreproError, OSError):
        pass  # a folder that cannot be read is no history, and the commands that read it say what is wrong
    return None


def _moved(place: Place, repro: Repro, source: str) -> Place:
    """Return the place in the present script, whose `xfail` tables may have another length than those of `source`."""
    if source == repro.source:
        return place
    blocks = difflib.SequenceMatcher(None, source.split("\n"), repro.source.split("\n"), False).get_matching_blocks()
    lines = {block.a + step + 1: block.b + step + 1 for block in blocks for step in range(block.size)}
    calls = ((file, lines.get(line, 0) if file == repro.path.name else line) for file, line in place.calls)
    return replace(place, calls=tuple(calls))
