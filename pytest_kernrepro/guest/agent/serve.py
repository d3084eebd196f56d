"""Answers the host's requests, one at a time."""

from __future__ import annotations

import os
import time
from typing import Any, NoReturn, Sequence

from .. import wire
from ..common import leases
from ..common.channel import Channel, RequestError
from ..probes import snapshots, trees
from .parents import Parents
from .shared import SharedProcess
from .supervisor import Supervisor

#: The seconds after which an idle guest leaves if it holds a device, which others may be waiting for.
_PATIENCE_WITH_LEASE = 60.0
#: A shared process keeps its device between tests. If another guest waits for that, the process is ended after it has
#: been idle, or has had the device, for so many seconds.
_IDLE_WHEN_WANTED, _HELD_WHEN_WANTED = 1.0, 120.0
#: The seconds for which the device is then left to the guest that waits.
_HANDOVER = 0.1


class _Agent:
    def __init__(self, channel: Channel, root: str, lease: leases.Lease) -> None:
        self._channel, self._root = channel, root
        self._lease = lease
        self._is_lent = False  # the host is between `acquire` and `release`
        family: list[Parents] = []
        unkillable: list[int] = []
        self._main, self._beside = (Supervisor(channel, root, name, family, unkillable) for name in ("case", "beside"))
        self._shared = SharedProcess(self._main, root)
        self.take_turn, self.finish_shared, self.stop_shared = (
            self._shared.take_turn,
            self._shared.finish,
            self._shared.stop,
        )
        self.changed, self.holds_files = snapshots.changed, trees.holds_files
        self._commands: wire.Commands | None = None

    def _supervisor(self) -> Supervisor:
        return self._beside if self._shared.alive else self._main

    def run(self, job: wire.Job) -> wire.JobReply:
        return self._supervisor().run(job)

    def prepare(self, env: wire.Env, preload: Sequence[str], deferred: Sequence[str]) -> None:
        self._supervisor().prepare(env, preload, deferred)

    def acquire(self, keys: list[str], slots: int, run: str) -> wire.LeaseReply:
        lease, self._is_lent = self._lease, True
        if self._shared.alive and lease.held and lease.key in keys and not leases.why_aside(lease.key, run):
            if time.monotonic() - lease.since < _HELD_WHEN_WANTED or not lease.is_wanted():
                return {"key": lease.key}
            self._give_way()
            time.sleep(_HANDOVER)
        self._shared.stop()
        return lease.acquire(keys, slots, run)

    def release(self) -> None:
        self._is_lent = False

    def set_aside(self, key: str, run: str, why: str) -> None:
        self._shared.stop()
        leases.set_aside(key, run, why)

    def keep_device_for_shared_process(self) -> None:
        """Between requests, hold a device only for a shared process, and only while it is not needed elsewhere."""
        since = time.monotonic()
        while self._lease.held and not self._is_lent:
            if self._shared.alive and not self._channel.is_silent_for(_IDLE_WHEN_WANTED):
                return
            if not self._shared.alive or self._lease.is_wanted() or time.monotonic() - since > _PATIENCE_WITH_LEASE:
                self._give_way()

    def _give_way(self) -> None:
        self._shared.stop()
        self._lease.release()

    def provide(self, requirements: Sequence[str]) -> str:
        from ..common import packages

        return packages.activate(self._channel, list(requirements), self._root)

    def command(self, request: wire.Request) -> Any:
        from .commands import Commands

        self._commands = self._commands or Commands(self._channel, self._root)
        return getattr(self._commands, request["name"])(*request["args"], **request["kwargs"])


def serve(root: str, env: dict[str, str]) -> NoReturn:
    _apply_stack_env(env)
    channel = Channel()
    lease = leases.Lease(channel)
    agent = _Agent(channel, root, lease)
    requests: wire.Agent = agent
    channel.send({"value": None})
    while True:
        agent.keep_device_for_shared_process()
        request = channel.receive(_PATIENCE_WITH_LEASE if lease.held else wire.PATIENCE)
        try:
            channel.send({"value": getattr(requests, request["name"])(*request["args"], **request["kwargs"])})
        except (RequestError, OSError) as error:
            channel.send({"error": str(error)})


def _apply_stack_env(env: dict[str, str]) -> None:
    for name, value in env.items():
        # The matrix wins over `setup`, except that `setup` may add to a search path.
        if f":{value}:" not in f":{os.environ.get(name, '')}:":
            os.environ[name] = value
    if os.environ.get("PYTHONPATH"):  # cases run in a folder of their own
        os.environ["PYTHONPATH"] = ":".join(map(os.path.abspath, os.environ["PYTHONPATH"].split(":")))
