"""The hook behind `mode: compile`: every launch goes through the real compiler, and none runs."""

from __future__ import annotations

import functools
from typing import Any, Callable

from ...case import imports
from . import compile_state, pto, torch_hooks, torch_values, triton_hooks, xla
from .rewrite import compile_script
from .target import CompileTarget

__all__ = ["compile_script", "install"]

_ADAPTERS: tuple[tuple[str, Callable[[CompileTarget, Any], None]], ...] = (
    ("torch", torch_hooks.adapt),
    ("torch", torch_values.adapt),
    ("triton", triton_hooks.adapt),
    ("jax", xla.adapt),
    ("pypto", pto.adapt),
)


def install(settings: dict[str, Any]) -> None:
    target = CompileTarget(settings)
    for package, adapt in _ADAPTERS:
        imports.after(package, functools.partial(_adapt, adapt, target))


def _adapt(adapt: Callable[[CompileTarget, Any], None], target: CompileTarget, package: Any) -> None:
    try:
        adapt(target, package)
    except (AttributeError, ImportError) as error:
        compile_state.unknown_internals(package, error)
