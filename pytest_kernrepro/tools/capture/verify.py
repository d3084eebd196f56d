"""Replays a failed step by itself, and saves its script. Only a script that failed in the same way gets an entry."""

from __future__ import annotations

import itertools
import os
import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus import edit
from pytest_kernrepro.corpus.from_launch import data
from pytest_kernrepro.engine.bug_check import summary
from pytest_kernrepro.engine.drafts import confirmed_draft
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.engine.scrub import Scrubber
from pytest_kernrepro.files.text import write_atomic
from pytest_kernrepro.guest.probes import whoami
from pytest_kernrepro.logs.derive import derive, is_silent
from pytest_kernrepro.logs.excerpt import bounded, headline
from pytest_kernrepro.model import CORE_PACKAGES, KernreproError, Observation, Repro, Signature
from pytest_kernrepro.rules.signature import found, matches, searched_text
from pytest_kernrepro.tools.capture.blame import Failure
from pytest_kernrepro.tools.capture.candidates import Candidate, candidates
from pytest_kernrepro.tools.capture.hangs import stage_before_hang

#: A script with one of these names would hide a module from itself, or be taken for something else.
_TAKEN = {*sys.stdlib_module_names, *CORE_PACKAGES, "conftest", "sitecustomize", ""}
_LONGEST_NAME = 80
#: So many of a launch's tensors are tried with zeros, as each trial takes one or two runs.
_MOST_TENSORS_TRIED = 12


@dataclass(frozen=True)
class Reproducer:
    """Holds a script for a failed step, and what its replay showed."""

    kernel: str
    stem: str
    candidate: Candidate  # with its header
    signature: Signature | None  # None if it did not fail by itself as the job did
    why_not: str = ""

    @property
    def reproduced(self) -> bool:
        return self.signature is not None


def reproduce(failure: Failure, runner: Runner, out: Path, timeout: float | None = None) -> tuple[Reproducer, Path]:
    """Turn a failed step into a script in `out`, replayed on the runner's stack. Return it with its path."""
    reproducer = replayed(failure, runner, out, timeout)
    return reproducer, save(reproducer, out)


def scrubber(runner: Runner, *texts: str) -> Scrubber:
    """Return a function that removes what names this machine, the stack's, and their users."""
    machines = [whoami.private_names()]
    if runner.stack.launcher and runner.guest.connected:
        machines.append(runner.guest.probes().private_names())
    return Scrubber(machines, [os.environ, runner.stack.env], texts)


def replayed(failure: Failure, runner: Runner, out: Path, timeout: float | None = None) -> Reproducer:
    """Return the script with the least data that reproduces the failure, or else the one with no data.

    It is named so that it replaces no script in `out`, except itself as an earlier capture saved it, unreproduced.
    """
    scrub = scrubber(runner, failure.observation.log, *failure.step.get("launch", {}).get("definitions", ()))
    stem = _free_stem(failure, out, scrub, timeout)

    def replay(candidate: Candidate) -> Reproducer:
        candidate = _titled(candidate, scrub(failure.name), timeout)
        try:
            source, signature = _declared(candidate, stem, failure, runner, scrub)
        except KernreproError as error:
            unsaved = f"; its values are missing, as {failure.step['unsaved']}" if "unsaved" in failure.step else ""
            return Reproducer(failure.name, stem, candidate, None, f"{error}{unsaved}")
        return Reproducer(failure.name, stem, replace(candidate, source=source), signature)

    unreproduced = []
    for reproducer in map(replay, candidates(failure, stem, scrub)):
        if reproducer.reproduced:
            return _with_fewer_values(reproducer, replay)
        unreproduced.append(reproducer)
    return unreproduced[0]


def _with_fewer_values(best: Reproducer, replay: Callable[[Candidate], Reproducer]) -> Reproducer:
    """Put zeros in each tensor in turn, and keep them there if the script still fails in the same way."""
    for index in list(best.candidate.without)[:_MOST_TENSORS_TRIED]:
        if index in best.candidate.without:
            trial = replay(best.candidate.without[index]())
            best = trial if trial.signature == best.signature else best
    return best


def save(reproducer: Reproducer, out: Path) -> Path:
    """Write the script and its data, unless an earlier capture has left this very script. Return its path."""
    source = reproducer.candidate.source.encode()
    for earlier in out.glob(re.sub(r"_\d+$", "", reproducer.stem) + "*.py"):
        if earlier.is_file() and earlier.read_bytes() == source:
            return earlier
    path = out / f"{reproducer.stem}.py"
    write_atomic(path, reproducer.candidate.source)
    reproducer.candidate.copy_beside(path)
    return path


def _titled(candidate: Candidate, name: str, timeout: float | None) -> Candidate:
    """Return the script with the header of one that is not reproduced."""
    title = f"{name} failed in a job, and was not seen to fail so by itself"
    return replace(candidate, source=edit.describe(candidate.source, title=title, timeout=timeout))


def _free_stem(failure: Failure, out: Path, scrub: Callable[[str], str], timeout: float | None) -> str:
    def is_free(stem: str) -> bool:
        path = out / f"{stem}.py"
        if not path.is_file():
            return not os.path.lexists(path) and not os.path.lexists(data.folder_beside(path))
        unreproduced = _titled(candidates(failure, stem, scrub)[0], scrub(failure.name), timeout)
        return path.read_bytes() == unreproduced.source.encode()

    name = re.sub(r"\W+", "_", scrub(failure.name)).lstrip("_")[:_LONGEST_NAME]
    name = f"{name}_kernel".lstrip("_") if name in _TAKEN else name
    stems = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(filter(is_free, stems))


def _declared(
    candidate: Candidate, stem: str, failure: Failure, runner: Runner, scrub: Callable[[str], str]
) -> tuple[str, Signature]:
    """Return the script with its entry, and the signature. Raise `KernreproError` unless it fails as the job did."""
    with tempfile.TemporaryDirectory(prefix="kernrepro-") as folder:
        path = save(Reproducer("", stem, candidate, None), Path(folder))
        repro = corpus.parse(candidate.source, path, stem, vendors.distributions())
        try:
            draft = confirmed_draft(repro, None, runner)
        except KernreproError as error:
            raise KernreproError(_without_advice(str(error), repro)) from None
    if stage := stage_before_hang(draft.failure, path.name, on_device=failure.step.get("on_device", False)):
        raise KernreproError(f"by itself it was still {stage} when its time ran out; give a longer --timeout")
    if not _is_alike(failure, draft.failure, draft.entry.signature):
        raise KernreproError(f"by itself it fails in another way, with {summary(draft.failure)}")
    fit_to_post = tuple(pattern for pattern in draft.entry.signature.match if scrub(pattern) == pattern)
    signature = replace(draft.entry.signature, match=fit_to_post)
    title = scrub(f"{failure.name} {_predicate(signature, draft.failure)}")
    source = edit.describe(candidate.source, title=title, dependencies=draft.repro.dependencies)
    return edit.add_entry(source, replace(draft.entry, signature=signature)), signature


def _predicate(signature: Signature, replay: Observation) -> str:
    """Return how the script fails, to follow the kernel's name in its title."""
    if signature.hang:
        return "hangs"
    hit = found(signature.match[0], searched_text(replay)) if signature.match else None
    return f"fails: {headline(bounded(hit[0]))}" if hit else f"fails with {replay.ending}"


def _without_advice(message: str, repro: Repro) -> str:
    """Return why a script was not confirmed, without the advice that is meant for the author of one."""
    reason = message.removeprefix(f"{repro.path}: ")
    reason = re.sub(r": name a stack where it does.*|\. Seed its inputs.*| If the bug itself.*", "", reason)
    return f"by itself it {reason}" if reason.startswith(("does ", "says ", "cannot ")) else reason


def _is_alike(failure: Failure, replay: Observation, signature: Signature) -> bool:
    """Return whether the replay failed as the job did. The job's log may lack the compiler's words, or have more."""
    job = failure.observation
    if job.timed_out or replay.timed_out:
        return (job.timed_out or failure.may_hang) and replay.timed_out
    if not (job.exception or job.signal or replay.exception):  # Its parent did not say how the process died.
        job = replace(job, signal=replay.signal, exit=replay.exit)
    if job.signal and is_silent(job):
        return job.signal == replay.signal
    return matches(signature, job) or matches(derive(job), replay)
