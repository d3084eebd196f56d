"""Runs one job in a process of its own, and sees that nothing of it is left."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import time
from dataclasses import dataclass
from typing import Callable, Iterator, Sequence, cast

from .. import wire
from ..case import notes
from ..common import files, processes, secrets
from ..common.channel import Channel, RequestError
from ..common.output import Log
from ..forkserver import script, triton_cache
from .limits import CaseClock, Limits
from .parents import IMPORT_TIME, PARENT_KILLED, Parent, Parents
from .workspace import Workspace

_TICK = 0.1
_FRAMES_WAIT = 2.0
_PIPE_SIZE = 1024 * 1024
_F_SETPIPE_SZ = 1031
_STUCK = "a process of the case would not die, so it is stuck in a driver"
_TOO_SLOW = f"{wire.ON_PROCESSOR}, where torch was still computing at the time limit: raise `timeout`"
_CHILD_IGNORED = "a compile failed or was cut short in a forked child, and the script went on: check the child's status"


@dataclass
class Running:
    """Holds a case's process."""

    parent: Parent
    pid: int
    output: int  # the descriptor to read it from
    env: dict[str, str]
    forked: bool
    ended: bool = False


class Supervisor:
    """Runs one process at a time, in the case folder that has this name."""

    def __init__(self, channel: Channel, root: str, name: str, family: list[Parents], unkillable: list[int]) -> None:
        self._channel = channel
        self.workspace = Workspace(root, name)
        self._parents = Parents(channel, root, self.workspace.folder, family)
        self._triton_helpers = os.path.join(root, "triton-helpers")
        self._unkillable = unkillable

    def prepare(self, env: wire.Env, preload: Sequence[str], deferred: Sequence[str]) -> None:
        try:
            self.workspace.fill({})
            self._parents.warm(preload, deferred, self.workspace.environment(env, {}), False)
        finally:
            self.workspace.empty()

    def run(self, job: wire.Job) -> wire.JobReply:
        try:
            log = Log(job["watch"])
            return self.follow(self.start(job, log, self.parent_at_checkpoint(job)), job, log)
        finally:
            self.workspace.empty()

    def parent_at_checkpoint(self, job: wire.Job) -> Parent | None:
        """Return a parent that has imported the job's test file, if it may have one. This empties the case folder."""
        if job["fresh"] or not job["likeness"]:
            return None
        try:
            self.workspace.fill(job["files"])
            self.workspace.store({**job, "files": {}, "new_interpreter": None})
            return self._parents.at_checkpoint(job["likeness"], self.workspace.environment(job["env"], job["own_env"]))
        finally:
            self.workspace.empty()  # Each child brings back what that parent has left there.

    def start(self, job: wire.Job, log: Log, parent: Parent | None) -> Running:
        """Fork the job's process from `parent`, or else from one that has done its leading imports."""
        env = self.workspace.environment(job["env"], job["own_env"])
        self.workspace.fill(job["files"])
        if job["any_parent"]:
            parent = self._parents.holding(job["preload"], env)
        if parent is None and not job["fresh"]:
            parent = self._parents.warm(job["preload"], job["deferred"], env, bool(job["own_env"]))
        forked = parent is not None
        self.workspace.store({**job, "files": {}, "new_interpreter": None if forked else env})
        if parent is not None:
            log.add(parent.printed())
            triton_cache.copy_helpers(self._triton_helpers, self.workspace.triton_cache, env)
        parent = parent or self._parents.bare(self.workspace.environment(job["env"], {}))
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        with contextlib.suppress(OSError):
            fcntl.fcntl(writer, _F_SETPIPE_SZ, _PIPE_SIZE)
        running = Running(parent, 0, reader, env, forked)
        try:
            with self._losing_parent(running, log):
                parent.fork(writer)
                running.pid = _parents_number(parent.read_line(self._channel, IMPORT_TIME))
        finally:
            os.close(writer)
        return running

    def follow(self, running: Running, job: wire.Job, log: Log, answers: int | None = None) -> wire.JobReply:
        """Watch the process until it ends, or until it gives its status through `answers` and lives on."""
        began = time.monotonic()
        with self._losing_parent(running, log):
            ending = self._watch(running, job, log, answers)
        if not running.ended:
            _drain(running.output, log)
        elif self._clean_up(running, log):
            ending["fault"] = _STUCK
        ending["duration"] = round(time.monotonic() - began, 3)
        if running.ended and running.forked and ending.get("exit") == 0:
            triton_cache.copy_helpers(self.workspace.triton_cache, self._triton_helpers, running.env)
        if ending.get("exit") not in (0, wire.EXIT_SKIP):
            self._parents.driver.let_go()
        elif running.ended:
            self._parents.driver.hold(running.env)
        return self._reply(
            job, running.env, ending, log.text(running.forked and bool(job["preload"] or job["likeness"]))
        )

    def kill(self, running: Running) -> None:
        """End a process that has lived on."""
        if not running.ended:
            self._kill(running, {})
            self._clean_up(running, Log())

    @contextlib.contextmanager
    def _losing_parent(self, running: Running, log: Log) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            running.ended = True
            self._parents.discard(running.parent)
            self._clean_up(running, log)
            raise RequestError(PARENT_KILLED if isinstance(error, ConnectionError) else str(error)) from None

    def _clean_up(self, running: Running, log: Log) -> bool:
        unkillable = processes.kill_descendants(spare=self._parents.pids() + self._unkillable)
        self._unkillable += unkillable
        _drain(running.output, log)
        os.close(running.output)
        return bool(unkillable)

    def _watch(self, running: Running, job: wire.Job, log: Log, answers: int | None) -> wire.Observation:
        parent, pid, reader = running.parent, running.pid, running.output
        limits = Limits(self.workspace.folder, job["memory"])
        clock = CaseClock(self.workspace.folder, job["timeout"])
        checked = time.monotonic()
        pipe = [reader]
        while True:
            status = parent.read_line(self._channel, _TICK, pipe if answers is None else [*pipe, answers])
            if status is not None:
                running.ended = True
                processes.send(-pid, signal.SIGKILL)
                return cast(wire.Observation, processes.ending(_parents_number(status)))
            if pipe and not _drain(reader, log):
                pipe = []
            if answers is not None:
                with contextlib.suppress(BlockingIOError):
                    return {"exit": int(os.read(answers, 64)) % 256}
            now = time.monotonic()
            if now - checked < _TICK:
                continue
            checked = now
            clock.update()
            progress = clock.progress()
            if progress:
                self._channel.send({"progress": f"{job['script']}: {progress}"})
            if clock.hangs():
                self._ask_for_frames(pid)
                is_ours = "compiling" in job["hooks"] and self.workspace.is_in_stand_in()
                return self._kill(running, {"fault": _TOO_SLOW} if is_ours else {"timed_out": True})
            orphans = processes.descendants(os.getpid(), self._parents.pids() + self._unkillable)
            excess = clock.endless_compiling_reason() or limits.exceeded([pid, *processes.descendants(pid), *orphans])
            if excess and "compiling" in job["hooks"]:
                self._ask_for_frames(pid)
                excess += f" ({wire.ON_PROCESSOR})" if self.workspace.is_in_stand_in() else ""
            if excess:
                return self._kill(running, {"fault": f"the case was stopped: {excess}"})

    def _ask_for_frames(self, pid: int) -> None:
        processes.send(pid, script.WHERE_SIGNAL)
        deadline, frames = time.monotonic() + _FRAMES_WAIT, ""
        while time.monotonic() < deadline:
            self._channel.wait([], 0.03)
            frames, before = files.text(self.workspace.path("where")), frames
            if frames and frames == before:
                return

    def _kill(self, running: Running, ending: wire.Observation) -> wire.Observation:
        running.ended = True
        processes.send(running.pid, signal.SIGKILL)
        processes.send(-running.pid, signal.SIGKILL)
        if not running.parent.read_line(self._channel, processes.KILL_WAIT):
            self._parents.discard(running.parent)
        return ending

    def _reply(self, job: wire.Job, env: dict[str, str], ending: wire.Observation, log: str) -> wire.JobReply:
        def clean(text: str) -> str:
            if not text:  # as for most tests, whose time this would otherwise outweigh
                return text
            text = secrets.uncoloured(text.encode("utf-8", "backslashreplace").decode())
            return secrets.redact(self.workspace.without_paths(text), {**os.environ, **env})

        noted = notes.read(self.workspace.folder)
        noted["stuck"] = ending.get("fault") == _STUCK
        failed = ending.get("exit") != 0
        if any(noted.pop("unfinished", {}).values()) and not failed:
            noted.setdefault("fault", _CHILD_IGNORED)
        excuse = noted.pop("fault_if_it_fails", "")
        if excuse and ending.get("exit") not in (0, wire.EXIT_SKIP, None):
            noted.setdefault("fault", excuse)
        if "unlike_card" in noted and ending.get("exit") not in (0, wire.EXIT_SKIP):
            noted.setdefault("fault", noted["unlike_card"])
        if failed:
            log += self.workspace.collect(job["hooks"])
        observation: wire.Observation = {
            **ending,
            "exception": noted.pop("exception", []),
            "message": clean(noted.pop("message", "")),
            "kernels": noted.pop("kernels", None),
            "fault": clean(ending.get("fault") or noted.pop("fault", "")),
            "log": clean(log),
            "where": clean(self.workspace.where(job["script"])),  # after a clean exit, a forked child left it
            "exit_calls": list(map(clean, noted.pop("exit_calls", ()))) if ending.get("exit") else [],
        }
        observation.update(_failed_launch(noted, observation, clean))
        for lost in noted.get("lost", {}).values():
            lost["message"] = clean(lost.get("message", ""))
        ir = {name: clean(text) for name, text in self.workspace.ir().items()} if failed or job["want_ir"] else {}
        return {"observation": observation, "notes": noted, "ir": ir}


def _failed_launch(noted: wire.Notes, observation: wire.Observation, clean: Callable[[str], str]) -> wire.Observation:
    """Return the kernel and configuration in which the case died or hung, or whose error its output shows."""
    launch, raised = noted.pop("busy_with", None), noted.pop("failed_in", None)
    if not launch and raised and clean(raised["error"]) in (observation["message"] or observation["log"]):
        launch = raised
    return {"kernel": clean(launch["kernel"]), "config": clean(launch["config"])} if launch else {}


def _parents_number(line: str | None) -> int:
    if not line:
        raise ConnectionError
    return int(line)


def _drain(reader: int, log: Log) -> bool:
    """Add what is in the pipe to the log. Return False once every writer has closed it."""
    for _ in range(16):
        try:
            data = os.read(reader, _PIPE_SIZE)
        except BlockingIOError:
            break
        if not data:
            return False
        log.add(data)
    return True
