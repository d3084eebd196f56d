"""Keeps the process that a suite's tests share, and gives it one job after another."""

from __future__ import annotations

import contextlib
import os
import shutil

from .. import wire
from ..case import turns
from ..common.output import Log
from .supervisor import Running, Supervisor

#: The notes of a turn after which the process would not show the next test's outcome truly. Hooks note a `fault` or
#: `unlike_card` once, though it holds for all that follows.
_SPOILING = ("spoiled", "unlike_card")


class SharedProcess:
    def __init__(self, supervisor: Supervisor, root: str) -> None:
        self._supervisor = supervisor
        self._workspace = supervisor.workspace
        self._kept_cache = os.path.join(root, "shared-cache")
        self._running: Running | None = None
        self._job: wire.Job  # the last one
        self._orders = self._answers = -1

    @property
    def alive(self) -> bool:
        return self._running is not None

    def take_turn(self, job: wire.Job, is_first: bool) -> wire.JobReply | None:
        """Run the job in a new process if it `is_first`, and else in the living one. Return None if there is none."""
        if is_first:
            self.stop()
        elif not self.alive:
            return None
        self._job, log = job, Log(job["watch"])
        try:
            if is_first:
                self._start(job, log)
            else:
                self._order(turns.NEXT, job)
            return self._follow(job, log)
        except BaseException:
            self.stop()
            raise

    def finish(self) -> wire.JobReply | None:
        """Let the process end as pytest would, with its last teardowns and the whole interpreter shutdown."""
        if not self.alive:
            return None
        job: wire.Job = {**self._job, "files": {}}
        try:
            self._order(turns.LEAVE, job)
            return self._follow(job, Log())
        finally:
            self.stop()

    def stop(self) -> None:
        """Kill the process. Its successor gets the kernels that it has compiled for a device."""
        if self._orders < 0:
            return
        running, self._running = self._running, None
        if running:
            self._supervisor.kill(running)
        for descriptor in (self._orders, self._answers):
            os.close(descriptor)
        self._orders = self._answers = -1
        if "compiling" not in self._job["hooks"]:  # that hook learns about a kernel by watching it compile
            with contextlib.suppress(OSError):
                os.rename(self._workspace.triton_cache, self._kept_cache)
        self._workspace.empty()

    def _start(self, job: wire.Job, log: Log) -> None:
        parent = self._supervisor.parent_at_checkpoint(job)
        self._workspace.fill({})
        with contextlib.suppress(OSError):
            os.rename(self._kept_cache, self._workspace.triton_cache)
        shutil.rmtree(self._kept_cache, ignore_errors=True)
        self._orders, self._answers = (self._pipe(name) for name in (turns.ORDERS, turns.ANSWERS))
        self._running = self._supervisor.start(job, log, parent)

    def _pipe(self, name: str) -> int:
        os.mkfifo(self._workspace.path(name), 0o600)
        return os.open(self._workspace.path(name), os.O_RDWR | os.O_NONBLOCK)

    def _order(self, order: bytes, job: wire.Job) -> None:
        self._workspace.forget_case()
        self._workspace.fill(job["files"])
        self._workspace.store({**job, "files": {}})
        os.write(self._orders, order)

    def _follow(self, job: wire.Job, log: Log) -> wire.JobReply:
        assert self._running
        running = self._running
        reply = self._supervisor.follow(running, job, log, self._answers)
        noted, fault = reply["notes"], reply["observation"]["fault"]
        # A limit that a hook raises, or that follows from a test's own guesses, is noted again for each test.
        is_lasting = fault and fault != reply["observation"]["message"] and wire.NEEDS_VALUES not in fault
        if running.ended or is_lasting or any(key in noted for key in _SPOILING):
            self.stop()
        noted["shared_lives"] = self.alive
        return reply
