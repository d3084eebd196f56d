"""Runs one job in a process of its own, and sees that nothing of it is left."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import signal
import time
from typing import Callable, Sequence, cast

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
_CHILD_IGNORED = "a compile failed or was cut short in a forked child, and the script went on: check the child's status"


class Supervisor:
    def __init__(self, channel: Channel, root: str) -> None:
        self._channel = channel
        self._workspace = Workspace(root)
        self._parents = Parents(channel, root, self._workspace.folder)
        self._triton_helpers = os.path.join(root, "triton-helpers")
        self._unkillable: list[int] = []

    def prepare(self, env: wire.Env, preload: Sequence[str], deferred: Sequence[str]) -> None:
        try:
            self._workspace.fill({})
            self._parents.warm(preload, deferred, self._workspace.environment(env, {}), False)
        finally:
            self._workspace.empty()

    def run(self, job: wire.Job) -> wire.JobReply:
        env = self._workspace.environment(job["env"], job["own_env"])
        try:
            self._workspace.fill(job["files"])
            parent = self._parents.holding(job["preload"], env) if job["any_parent"] else None
            if parent is None and not job["fresh"]:
                parent = self._parents.warm(job["preload"], job["deferred"], env, bool(job["own_env"]))
            forked = parent is not None
            with open(self._workspace.path("job.json"), "w") as file:
                json.dump({**job, "files": {}, "new_interpreter": None if forked else env}, file)
            log = Log(job["watch"])
            case_cache = self._workspace.path("cache", "triton_cache_dir")
            if parent is not None:
                log.add(parent.printed())
                triton_cache.copy_helpers(self._triton_helpers, case_cache)
            parent = parent or self._parents.bare(self._workspace.environment(job["env"], {}))
            ending = self._run_case(parent, job, log)
            if forked and ending.get("exit") == 0:
                triton_cache.copy_helpers(case_cache, self._triton_helpers)
            return self._reply(job, env, ending, log.text(forked and bool(job["preload"])))
        finally:
            self._workspace.empty()

    def _run_case(self, parent: Parent, job: wire.Job, log: Log) -> wire.Observation:
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        with contextlib.suppress(OSError):
            fcntl.fcntl(writer, _F_SETPIPE_SZ, _PIPE_SIZE)
        began = time.monotonic()
        try:
            try:
                parent.fork(writer)
            finally:
                os.close(writer)
            pid = _parents_number(parent.read_line(self._channel, IMPORT_TIME))
            ending = self._watch(parent, pid, reader, job, log)
        except ConnectionError:
            self._parents.discard(parent)
            raise RequestError(PARENT_KILLED) from None
        finally:
            unkillable = processes.kill_descendants(spare=self._parents.pids() + self._unkillable)
            self._unkillable += unkillable
            _drain(reader, log)
            os.close(reader)
        if unkillable:
            ending["fault"] = _STUCK
        return {**ending, "duration": round(time.monotonic() - began, 3)}

    def _watch(self, parent: Parent, pid: int, reader: int, job: wire.Job, log: Log) -> wire.Observation:
        limits = Limits(self._workspace.folder, job["memory"])
        clock = CaseClock(self._workspace.folder, job["timeout"])
        checked = time.monotonic()
        pipe = [reader]
        while True:
            status = parent.read_line(self._channel, _TICK, pipe)
            if status is not None:
                processes.send(-pid, signal.SIGKILL)
                return cast(wire.Observation, processes.ending(_parents_number(status)))
            if pipe and not _drain(reader, log):
                pipe = []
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
                return self._kill(parent, pid, {"timed_out": True})
            orphans = processes.descendants(os.getpid(), self._parents.pids() + self._unkillable)
            excess = clock.endless_compiling_reason() or limits.exceeded([pid, *processes.descendants(pid), *orphans])
            if excess:
                return self._kill(parent, pid, {"fault": f"the case was stopped: {excess}"})

    def _ask_for_frames(self, pid: int) -> None:
        processes.send(pid, script.WHERE_SIGNAL)
        deadline, frames = time.monotonic() + _FRAMES_WAIT, ""
        while time.monotonic() < deadline:
            self._channel.wait([], 0.03)
            frames, before = files.text(self._workspace.path("where")), frames
            if frames and frames == before:
                return

    def _kill(self, parent: Parent, pid: int, ending: wire.Observation) -> wire.Observation:
        processes.send(pid, signal.SIGKILL)
        processes.send(-pid, signal.SIGKILL)
        if not parent.read_line(self._channel, processes.KILL_WAIT):
            self._parents.discard(parent)
        return ending

    def _reply(self, job: wire.Job, env: dict[str, str], ending: wire.Observation, log: str) -> wire.JobReply:
        def clean(text: str) -> str:
            text = secrets.uncoloured(text.encode("utf-8", "backslashreplace").decode())
            return secrets.redact(self._workspace.without_paths(text), {**os.environ, **env})

        noted = notes.read(self._workspace.folder)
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
            log += self._workspace.collect(job["hooks"])
        observation: wire.Observation = {
            **ending,
            "exception": noted.pop("exception", []),
            "message": clean(noted.pop("message", "")),
            "kernels": noted.pop("kernels", None),
            "fault": clean(ending.get("fault") or noted.pop("fault", "")),
            "log": clean(log),
            "where": clean(self._workspace.where(job["script"])),  # after a clean exit, a forked child left it
            "exit_calls": list(map(clean, noted.pop("exit_calls", ()))) if ending.get("exit") else [],
        }
        observation.update(_failed_launch(noted, observation, clean))
        for lost in noted.get("lost", {}).values():
            lost["message"] = clean(lost.get("message", ""))
        ir = {name: clean(text) for name, text in self._workspace.ir().items()} if failed or job["want_ir"] else {}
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
