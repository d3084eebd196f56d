"""Carries an item's result to the controller as one ASCII string, because anything richer can crash a worker."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass

from pytest_kernrepro.model import Build, Result, Script, from_plain


@dataclass(frozen=True)
class Payload:
    result: Result
    build: Build | None = None  # left out when it is the one that the controller probed
    script: Script | None = None

    def encode(self) -> str:
        return json.dumps(dataclasses.asdict(self))


def decode(text: str) -> Payload:
    data = json.loads(text)
    return Payload(
        from_plain(Result, data["result"]),
        data["build"] and from_plain(Build, data["build"]),
        data["script"] and from_plain(Script, data["script"]),
    )
