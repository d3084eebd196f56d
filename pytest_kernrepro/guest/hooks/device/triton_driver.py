"""Provides a Triton driver that answers for the presented card, and has no device behind it."""

from __future__ import annotations

import importlib
from typing import Any, Callable, Dict, NoReturn

from ...case import giveup
from ...case.patch import wrap
from .card import Card, lacking_property

#: The name that Triton's drivers have for each of torch's device properties.
_PROPERTIES = {
    "max_shared_mem": "shared_memory_per_block_optin",
    "max_num_regs": "regs_per_multiprocessor",
    "max_threads_per_sm": "max_threads_per_multi_processor",
    "multiprocessor_count": "multi_processor_count",
    "warpSize": "warp_size",
    "sm_clock_rate": "clock_rate",
    "mem_clock_rate": "memory_clock_rate",
    "mem_bus_width": "memory_bus_width",
    "arch": "gcnArchName",
    "num_aicore": "cube_core_num",
    "num_vectorcore": "vector_core_num",
    "cluster_num": "cluster_num",
    "core_num_per_cluster": "core_num_per_cluster",
}
#: Forks of Triton ask whether their driver has these, and do without.
_OPTIONAL = ("spec", "get_last_selected_build_flags")


class Driver:
    """`describe_target` returns what `get_current_target` should, and `bench` stands in for `do_bench`."""

    def __init__(self, card: Card, describe_target: Callable[[], Any], bench: Callable[..., Any]) -> None:
        self._card, self._bench = card, bench
        self.get_current_target = describe_target
        self.utils = self

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or name in _OPTIONAL:
            raise AttributeError(name)
        giveup.raise_error(f"this stack's stand-in for Triton's driver has no `{name}`: that needs a device")

    def is_active(self) -> bool:
        return True

    def get_current_device(self, *args: Any, **kwargs: Any) -> int:
        return 0

    def clear_cache(self, *args: Any, **kwargs: Any) -> None:
        pass

    get_current_stream, set_current_device = get_current_device, clear_cache

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        return self._card.capability

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device(self._card.kind, 0)

    def get_device_interface(self) -> Any:
        return getattr(importlib.import_module("torch"), self._card.kind)

    def get_benchmarker(self) -> Callable[..., Any]:
        return self._bench

    def get_empty_cache_for_benchmark(self) -> Any:
        return importlib.import_module("torch").empty(1)

    def get_device_properties(self, device: Any = None) -> dict[str, Any]:
        known = self._card.properties
        return _Properties({theirs: known[ours] for theirs, ours in _PROPERTIES.items() if ours in known})


class _Properties(Dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(lacking_property(_PROPERTIES.get(name, name)))


def replace_benchmarks(bench: Callable[..., Any]) -> None:
    """Put `bench` in place of `do_bench` and its variants, which time a device."""
    for name in ("triton.testing", "triton.runtime.autotuner"):
        module = importlib.import_module(name)
        for attribute in dir(module):
            if attribute.startswith("do_bench"):
                setattr(module, attribute, bench)


def tune_with(bench: Callable[..., Any], run: Any, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Run an autotuner that calls `bench(its own, ...)` to time each configuration."""
    wrap(tuner, "_bench", bench)
    try:
        return run(tuner, *args, **kwargs)
    finally:
        vars(tuner).pop("_bench", None)


def bench_result(time: Any, quantiles: Any = None, return_mode: str = "mean", **options: Any) -> Any:
    """Return one time in the shape that `do_bench` gives for these options."""
    if quantiles is not None:
        return [time] * len(quantiles) if len(quantiles) > 1 else time
    return [time] if return_mode == "all" else time
