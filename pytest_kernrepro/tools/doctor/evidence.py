"""Gathers what a stack answers to the probe, and what the founding cases do there, for somebody who lacks it."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_kernrepro import __version__, corpus, vendors
from pytest_kernrepro.engine import results
from pytest_kernrepro.engine.client import Guest, Progress
from pytest_kernrepro.engine.probe import probe
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.files.text import write_atomic
from pytest_kernrepro.guest import wire
from pytest_kernrepro.guest.probes.whoami import private_names
from pytest_kernrepro.history.writer import now
from pytest_kernrepro.matrix.load import shipped_folder
from pytest_kernrepro.model import Case, KernreproError, Repro, Stack
from pytest_kernrepro.tools.doctor.examine import Examination
from pytest_kernrepro.tools.doctor.privacy import fit_to_send

FORMAT = 1


class _Listener(Guest):
    """Keeps each probe's answer."""

    def __init__(self, stack: Stack, progress: Progress) -> None:
        super().__init__(stack, progress)
        self.readings: list[dict[str, Any]] = []

    def _probe(self, job: wire.Job, name: str) -> Any:
        try:
            answer = super()._probe(job, name)
        except KernreproError as error:
            self.readings.append({"probe": name, "error": str(error)})
            raise
        self.readings.append({"probe": name, "answer": answer})
        return answer


def _listen(stack: Stack, tell: Progress) -> tuple[list[dict[str, Any]], list[dict[str, list[str]]]]:
    """Return the readings of one probe of the stack, and the private names of this machine and of the stack's."""
    machines = [private_names()]
    guest = _Listener(stack, tell)
    with guest, contextlib.suppress(KernreproError):  # the checks say what went wrong
        machines.append(guest.probes().private_names())
        probe(stack, guest)
    return [reading for reading in guest.readings if reading["probe"] != "private_names"], machines


class EvidenceFile:
    """Is written again after each step, so a run that hangs or is stopped leaves what it has found."""

    def __init__(self, stack: Stack, path: Path, tell: Progress) -> None:
        """Start with the probe's readings, which matter most where it refuses the stack or the device hangs."""
        self._stack, self._path, self._tell = stack, path, tell
        readings, self._machines = _listen(stack, tell)
        self._contents: dict[str, Any] = {
            "format": FORMAT,
            "kernrepro": __version__,
            "time": now(),
            "stack": {"vendor": stack.vendor, "mode": stack.mode, "arch": stack.arch, "devices": stack.devices},
            "readings": readings,
        }
        self._add(build=None, cards=[], checks=[], results=[], complete=False)

    def complete(self, examination: Examination) -> None:
        """Add what `doctor` has found, and then the founding cases' results."""
        build = dataclasses.asdict(examination.build) if examination.build else None
        self._add(build=build, cards=examination.devices, checks=list(map(dataclasses.asdict, examination.checks)))
        with Runner(self._stack, progress=self._tell) as runner:
            for repro, case in _founding() if build else ():
                result = dataclasses.replace(results.result_of(runner, repro, case), stack="", build=None)
                self._add(results=[*self._contents["results"], dataclasses.asdict(result)])
                if result.verdict != "skip":
                    self._tell(f"{repro.id}::{case.name}: {result.verdict}")
        self._add(complete=True)

    def _add(self, **parts: Any) -> None:
        self._contents.update(parts)
        sent = fit_to_send(self._contents, self._machines, [os.environ, self._stack.env])
        write_atomic(self._path, json.dumps(sent, indent=1, ensure_ascii=False) + "\n")


def _founding() -> Iterator[tuple[Repro, Case]]:
    """Yield the shipped cases of the reports that the project began with, whatever the matrix's corpus is."""
    folder = shipped_folder() / "repros"
    for id in (folder / "_founding.txt").read_text("utf-8").split():
        repro = corpus.load(folder / f"{id}.py", id, vendors.distributions())
        yield from ((repro, case) for case in repro.cases)
