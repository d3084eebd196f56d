"""Describes the device that is being compiled for, from the data that its vendor declares."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any, Mapping

from ..device.card import Card


class CompileTarget:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings, self.card = settings, Card(settings["card"])
        self.arch, self.label = settings["arch"], settings["label"]

    def has_adapter(self, name: str) -> bool:
        return fnmatchcase(self.arch, self.settings["adapters"].get(name, ""))
