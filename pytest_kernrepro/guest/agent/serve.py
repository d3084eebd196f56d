"""Answers the host's requests, one at a time."""

from __future__ import annotations

import os
from typing import Any, Callable, NoReturn

from ..common import leases
from ..common.channel import Channel, RequestError
from ..probes import snapshots
from .supervisor import Supervisor

#: A host behind a cut cable never closes our stdin. Seconds of its silence after which we leave.
PATIENCE = 600.0
PATIENCE_WITH_LEASE = 60.0


def serve(root: str, env: dict[str, str]) -> NoReturn:
    _settle_environment(env)
    channel = Channel()
    supervisor = Supervisor(channel, root)
    lease = leases.Lease(channel)

    def provide(requirements: list[str]) -> str:
        from ..common import packages

        return packages.activate(channel, requirements, root)

    requests: dict[str, Callable[..., Any]] = {
        "run": supervisor.run,
        "prepare": supervisor.prepare,
        "provide": provide,
        "changed": snapshots.changed,
        "acquire": lease.acquire,
        "release": lease.release,
        "set_aside": leases.set_aside,
    }
    channel.send(value=None)
    while True:
        request = channel.receive(PATIENCE_WITH_LEASE if lease.held else PATIENCE)
        try:
            channel.send(value=requests[request.pop("request")](**request))
        except (RequestError, OSError) as error:
            channel.send(error=str(error))


def _settle_environment(env: dict[str, str]) -> None:
    for name, value in env.items():
        # The matrix wins over `setup`, except that `setup` may add to a search path.
        if f":{value}:" not in f":{os.environ.get(name, '')}:":
            os.environ[name] = value
    if os.environ.get("PYTHONPATH"):  # cases run in a folder of their own
        os.environ["PYTHONPATH"] = ":".join(map(os.path.abspath, os.environ["PYTHONPATH"].split(":")))
