"""The hook behind `mode: compile`. It sends every launch through the real compiler, and runs none."""

from __future__ import annotations

import functools
from typing import Any, Callable

from ...case import imports
from ...wire import CompileTarget
from ..device import api
from . import compile_state, inductor, pto, triton_hooks, xla
from .unknowns import torch_values, values
from .unknowns.rewrite import compile_script

__all__ = ["compile_script", "install"]


def install(target: CompileTarget) -> None:
    adapters = {"torch": _adapt_torch, "triton": triton_hooks.adapt, "jax": xla.adapt, "pypto": pto.adapt}
    for package, adapt in adapters.items():
        imports.after(package, functools.partial(_adapt, adapt, target))


def _adapt(adapt: Callable[[CompileTarget, Any], None], target: CompileTarget, package: Any) -> None:
    try:
        adapt(target, package)
    except (AttributeError, ImportError) as error:
        compile_state.note_unknown_internals(package, error)


def _adapt_torch(target: CompileTarget, torch: Any) -> None:
    inductor.adapt(target, torch)
    api.unmeasured = values.mark_unknown
    torch_values.adapt(torch)
