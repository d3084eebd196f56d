"""Keeps track of the process that a runner's tests share, and of what has been sent to it."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_kernrepro.engine.client import Guest
from pytest_kernrepro.engine.jobs import Job, RunOutput
from pytest_kernrepro.model import EXIT_SKIP, Observation, digest


@dataclass(frozen=True)
class Turn:
    """Asks for a test to run, or a file to be listed, in a shared process."""

    group: str  # only the tests of one group share a process
    next: tuple[Path, str] | None = None  # the file and the name of the group's next test, which keeps fixtures up


def at_checkpoint(job: Job) -> Job:
    """Let a test's job be forked from a process that has started in the same way, for another test of its file."""
    test = job.hooks["one_test"]
    if test["test"] is None:
        return job
    hooks = {**job.hooks, "one_test": {**test, "test": None, "next": None}}
    return replace(job, likeness=digest(json.dumps([hooks, job.files[job.script]], default=dict)))


class Sharing:
    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        self._group: str | None = None  # None while there is no process
        self._files: dict[str, str] = {}  # the test file whose copy has each name there
        self._sent: set[str] = set()
        #: How many tests the last process has been given.
        self.tests = 0
        #: The looks of the failures that a new interpreter has shown too.
        self.confirmed: set[str] = set()

    @property
    def lives(self) -> bool:
        return self._group is not None and self._guest.connected

    def run(self, job: Job, group: str) -> RunOutput:
        """Run the job in the group's process. A file that cannot be collected after others gets a new process."""
        test = job.hooks["one_test"]
        group = f"{group} {test['root']}"  # some files may lie on the stack's machine, and others be sent
        is_known = job.script in self._files
        output = None
        if self.lives and group == self._group and self._files.get(job.script, test["file"]) == test["file"]:
            unsent = {} if is_known else {name: text for name, text in job.files.items() if name not in self._sent}
            output = self._guest.take_turn(replace(job, files=unsent), is_first=False)
        if output is None or not (output.notes.get("collected") or output.observation.exit == EXIT_SKIP):
            if self.tests:
                self.finish()  # so that its fixtures end
            self._group, self._files, self._sent, self.tests, is_known = None, {}, set(), 0, False
            output = self._guest.take_turn(at_checkpoint(job), is_first=True)
            assert output
        self._group = group if output.notes["shared_lives"] else None
        self._files[job.script] = test["file"]
        self._sent.update(() if is_known else job.files)
        self.tests += test["test"] is not None
        return output

    def stop(self) -> None:
        if self.lives:
            self._guest.stop_shared()
        self._group = None

    def finish(self) -> Observation | None:
        """Let the process end by itself, and return how it did. Return None if there is none."""
        lived, self._group = self.lives, None
        return self._guest.finish_shared() if lived else None
