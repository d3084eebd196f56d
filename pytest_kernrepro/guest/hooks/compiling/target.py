"""The device that is being compiled for."""

from __future__ import annotations

from dataclasses import dataclass

from ..device.card import Card


@dataclass(frozen=True)
class CompileTarget:
    vendor: str  # nvidia, amd or ascend
    arch: str
    card: Card
    configs: str  # "all" or "first": how many of an autotuner's configurations are compiled

    @property
    def name(self) -> str:
        return f"sm_{self.arch}" if self.vendor == "nvidia" else self.arch
