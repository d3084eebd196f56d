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
from pytest_kernrepro.model import KernreproError, Repro, Stack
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


def write(examination: Examination, path: Path, tell: Progress) -> None:
    """Write the file, also if the probe refuses the stack, which is when its readings matter most."""
    stack = examination.stack
    readings, machines = _listen(stack, tell)
    evidence: dict[str, Any] = {
        "format": FORMAT,
        "kernrepro": __version__,
        "time": now(),
        "stack": {"vendor": stack.vendor, "mode": stack.mode, "arch": stack.arch, "devices": stack.devices},
        "readings": readings,
        "build": dataclasses.asdict(examination.build) if examination.build else None,
        "cards": examination.devices,
        "checks": [dataclasses.asdict(check) for check in examination.checks],
        "results": [],
        "complete": False,
    }

    def save() -> None:
        sent = fit_to_send(evidence, machines, [os.environ, stack.env])
        write_atomic(path, json.dumps(sent, indent=1, ensure_ascii=False) + "\n")

    save()  # a file that cannot be written shows now, and a run that is stopped leaves what it has
    with Runner(stack, progress=tell) as runner:
        for repro in _founding() if examination.build else ():
            for case in repro.cases:
                result = dataclasses.replace(results.result_of(runner, repro, case), stack="", build=None)
                evidence["results"].append(dataclasses.asdict(result))
                if result.verdict != "skip":
                    tell(f"{repro.id}::{case.name}: {result.verdict}")
            save()
    evidence["complete"] = True
    save()


def _founding() -> Iterator[Repro]:
    """Yield the shipped reproducers of the reports that the project began with, whatever the matrix's corpus is."""
    folder = shipped_folder() / "repros"
    for id in (folder / "_founding.txt").read_text("utf-8").split():
        yield corpus.load(folder / f"{id}.py", id, vendors.distributions())
