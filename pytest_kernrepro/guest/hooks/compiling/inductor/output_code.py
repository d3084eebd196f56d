"""Runs the code that Inductor wrote, whether just now or elsewhere. Its launches reach the stand-in driver."""

from __future__ import annotations

import importlib
import sys
import time
import traceback
from typing import Any

from ....case import notes
from ....case.patch import wrap
from ...device.placement import kind_of
from . import card


def adapt(heuristics: Any) -> None:
    torch = sys.modules["torch"]
    guards = torch._C._dynamo.guards
    guards._empty_strided_cuda = lambda size, stride, dtype: torch.empty_strided(
        size, stride, dtype=dtype, device="cuda"
    )
    wrap(guards, "assert_size_stride", _assert_layout)
    heuristics.triton_helpers.set_driver_to_gpu = card.show
    benchmarker = importlib.import_module("torch._inductor.runtime.benchmarking").benchmarker
    benchmarker.benchmark_gpu = benchmarker.benchmark_gpu_with_cuda_graph = _time
    wrap(importlib.import_module("torch._inductor.async_compile").AsyncCompile, "triton", _compile_kernel)


def _compile_kernel(compile_: Any, compiler: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Compile a kernel, and tell the agent what a launch would: Inductor's kernels do not go through one."""
    card.show()
    began, kernel = time.monotonic(), {"kernel": name, "config": ""}
    notes.note(busy_with=kernel, fault_if_it_fails="")
    try:
        with card.only_triton_to_blame():
            return compile_(compiler, name, *args, **kwargs)
    except Exception as error:
        notes.note(failed_in={**kernel, "error": type(error).__name__})
        raise
    finally:
        notes.note(busy_with=None)
        notes.compiled(name, time.monotonic() - began)


def _assert_layout(check: Any, tensor: Any, /, *args: Any) -> None:
    """Check only the host's tensors. The processor may lay out an operation's result otherwise than a card does."""
    if not kind_of(tensor):
        check(tensor, *args)


def _time(function: Any, /, *args: Any, **kwargs: Any) -> float:
    """Stand in for a measurement. A choice among configurations that are all compiled already changes no kernel."""
    if all(frame.f_code.co_name != "benchmark_all_configs" for frame, _ in traceback.walk_stack(None)):
        card.differs("Inductor chose between kernels by their speed, which only a card can measure")
    function()
    return 1.0
