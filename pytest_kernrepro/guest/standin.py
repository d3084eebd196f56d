"""The parts of torch.cuda that have a meaning on a processor."""

from __future__ import annotations

import contextlib
import os
import sys
import time
import types
from typing import Any, NoReturn


class Index(int):
    """A device's number, which `redirect` can tell from any other."""


def for_cpu(torch: Any) -> dict[str, Any]:
    def always(value: Any) -> Any:
        return lambda *args, **kwargs: value

    def autocast(enabled: bool = True, dtype: Any = None, **kwargs: Any) -> Any:
        return torch.autocast("cpu", enabled=enabled, dtype=dtype or torch.float16, **kwargs)

    amp: Any = types.ModuleType("torch.cuda.amp")
    amp.autocast, amp.__getattr__ = autocast, lambda name: getattr(torch.cuda.amp, name)
    return {
        **dict.fromkeys(("synchronize", "set_device", "empty_cache", "init", "reset_peak_memory_stats"), always(None)),
        **dict.fromkeys(("is_available", "is_bf16_supported"), always(True)),
        **dict.fromkeys(("device", "stream"), always(contextlib.nullcontext())),
        **dict.fromkeys(("Stream", "current_stream", "default_stream", "Event"), _Moment),
        **dict.fromkeys(("manual_seed", "manual_seed_all"), lambda seed: torch.manual_seed(seed)),
        **{name: _refusal(name) for name in ("get_device_capability", "mem_get_info", "CUDAGraph", "graph")},
        "device_count": always(1),
        "current_device": always(Index(0)),
        "get_device_name": always("cpu"),
        "get_device_properties": always(_Properties()),
        "amp": amp,
    }


def _refusal(name: str) -> Any:
    return lambda *args, **kwargs: cannot_run(name)


def cannot_run(name: str) -> NoReturn:
    """Any answer would be made up, and a script that acted on it could pass without having run."""
    print(f"torch.cuda's {name} has no meaning on this device", file=sys.stderr)
    raise SystemExit(77)


class _Properties:
    name = "cpu"
    multi_processor_count = os.cpu_count()
    total_memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        cannot_run(name)


class _Moment:
    """A stream or an event of a device that is never behind."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.record()

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: _Moment) -> float:
        return (end._time - self._time) * 1000

    def query(self) -> bool:
        return True

    def synchronize(self, *other: Any) -> None:
        pass

    wait = wait_stream = wait_event = synchronize
