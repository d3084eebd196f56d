"""The hook behind `mode: compile`. It sends every launch through the real compiler, and runs none."""

from __future__ import annotations

import functools
from typing import Any, Callable

from ...case import imports
from ...case.patch import wrap
from ...wire import CompileTarget
from ..device import api, callers
from . import compile_state, inductor, pto, triton_hooks, xla
from .unknowns import torch_values, values
from .unknowns.rewrite import compile_script

__all__ = ["compile_script", "install"]


def install(target: CompileTarget) -> None:
    adapters = {
        "torch": _adapt_torch,
        "triton.runtime.driver": triton_hooks.activate_early,
        "triton": triton_hooks.adapt,
        "jax": xla.adapt,
        "pypto": pto.adapt,
    }
    for package, adapt in adapters.items():
        imports.after(package, functools.partial(_adapt, adapt, target))


def _adapt(adapt: Callable[[CompileTarget, Any], None], target: CompileTarget, package: Any) -> None:
    try:
        adapt(target, package)
    except (AttributeError, ImportError) as error:
        compile_state.note_unknown_internals(package, error)


def _adapt_torch(target: CompileTarget, torch: Any) -> None:
    vars(torch).update(target["torch_attributes"])
    if isinstance(target["target_fields"]["arch"], dict):  # such a backend takes it from torch as it is
        capability = callers.either(lambda device=None: target["target_fields"]["arch"])
        wrap(getattr(torch, target["card"]["kind"]), "get_device_capability", capability)
    inductor.adapt(target, torch)
    api.unmeasured = values.mark_unknown
    torch_values.adapt(torch)
