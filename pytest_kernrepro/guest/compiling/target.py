"""The device that is being compiled for."""

from __future__ import annotations

from dataclasses import dataclass

#: KiB of shared memory that one block may use.
_SHARED = {
    **dict.fromkeys(["50", "52", "53", "60", "61", "62"], 48),
    **dict.fromkeys(["70", "72"], 96),
    "75": 64,
    **dict.fromkeys(["80", "87"], 163),
    **dict.fromkeys(["86", "89", "120", "121"], 99),
    **dict.fromkeys(["90", "100", "103"], 227),
    **dict.fromkeys(["gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1101", "gfx1200", "gfx1201"], 64),
    "gfx950": 160,
}

MAX_THREADS = 1024
# An architecture fixes neither of these. They are an A100's, so that scripts can size their grids.
PROCESSORS = 108
MEMORY = 80 << 30


@dataclass(frozen=True)
class Target:
    vendor: str  # nvidia, amd or ascend
    arch: str
    configs: str = "all"  # or "first": how many of an autotuner's configurations are compiled

    @property
    def name(self) -> str:
        return f"sm_{self.arch}" if self.vendor == "nvidia" else self.arch

    @property
    def warp_size(self) -> int:
        if self.vendor == "ascend":
            return 0
        return 64 if self.arch.startswith("gfx9") else 32

    @property
    def shared_memory(self) -> int:
        """In bytes. A limit that we do not know rejects no kernel."""
        return _SHARED.get(self.arch, 1 << 20) << 10

    @property
    def capability(self) -> tuple[int, int]:
        """As torch reports it: (8, 6) for sm_86, and (9, 4) for gfx942."""
        digits = self.arch if self.vendor == "nvidia" else self.arch[len("gfx") : -1]
        return int(digits[:-1]), int(digits[-1])
