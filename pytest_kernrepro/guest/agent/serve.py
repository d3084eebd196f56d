"""Answers the host's requests, one at a time."""

from __future__ import annotations

import os
from typing import Any, NoReturn, Sequence

from .. import wire
from ..common import leases
from ..common.channel import Channel, RequestError
from ..probes import snapshots
from .supervisor import Supervisor

#: The seconds after which an idle guest leaves if it holds a device, which others may be waiting for.
_PATIENCE_WITH_LEASE = 60.0


class _Agent:
    def __init__(self, channel: Channel, root: str, lease: leases.Lease) -> None:
        self._channel, self._root = channel, root
        supervisor = Supervisor(channel, root)
        self.run, self.prepare = supervisor.run, supervisor.prepare
        self.acquire, self.release, self.set_aside = lease.acquire, lease.release, leases.set_aside
        self.changed = snapshots.changed
        self._commands: wire.Commands | None = None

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
    agent: wire.Agent = _Agent(channel, root, lease)
    channel.send({"value": None})
    while True:
        request = channel.receive(_PATIENCE_WITH_LEASE if lease.held else wire.PATIENCE)
        try:
            channel.send({"value": getattr(agent, request["name"])(*request["args"], **request["kwargs"])})
        except (RequestError, OSError) as error:
            channel.send({"error": str(error)})


def _apply_stack_env(env: dict[str, str]) -> None:
    for name, value in env.items():
        # The matrix wins over `setup`, except that `setup` may add to a search path.
        if f":{value}:" not in f":{os.environ.get(name, '')}:":
            os.environ[name] = value
    if os.environ.get("PYTHONPATH"):  # cases run in a folder of their own
        os.environ["PYTHONPATH"] = ":".join(map(os.path.abspath, os.environ["PYTHONPATH"].split(":")))
