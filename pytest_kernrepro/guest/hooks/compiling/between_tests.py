"""Keeps compile mode true to each test, when tests share a process and so find kernels compiled already."""

from __future__ import annotations

import weakref
from typing import Any, Callable

from ...case import imports, launches, notes
from ...case.launches import Launch
from ...case.patch import wrap
from . import compile_state
from .unknowns import guesses, torch_values

#: The identities of the Triton kernels that this test has launched.
_launched: set[int] = set()
_compiled_by_launches = 0
_tuners: weakref.WeakSet[Any] = weakref.WeakSet()
#: Whether a test may use an earlier compile with no launch that we see: JAX's, Inductor's, or one in a fixture.
may_reuse_unseen = False


def install() -> None:
    launches.subscribe(launches.RUN, _count_launch)
    imports.after("triton.runtime.autotuner", lambda module: wrap(module.Autotuner, "run", _remember_tuner))
    imports.after("triton.compiler.compiler", lambda module: wrap(module.CompiledKernel, "__getitem__", _count_kernel))


def _count_launch(launch: Launch, carry_on: Callable[[], Any]) -> Any:
    global _compiled_by_launches
    before = compile_state.kernels
    kernel = carry_on()
    _compiled_by_launches += compile_state.kernels - before
    _launched.add(id(kernel))
    return kernel


def _count_kernel(with_grid: Any, kernel: Any, grid: Any) -> Any:
    _launched.add(id(kernel))
    return with_grid(kernel, grid)


def _remember_tuner(run: Any, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    _tuners.add(tuner)
    return run(tuner, *args, **kwargs)


def kernels_used() -> int:
    """Return how many kernels this test has compiled, or has launched after an earlier test compiled them."""
    return max(compile_state.kernels, len(_launched))


def outlive_test() -> None:
    """Record that kernels were used by code whose results later tests get too."""
    global may_reuse_unseen
    may_reuse_unseen = True


def end_test() -> None:
    if kernels_used():
        notes.note(kernels=kernels_used())
    if compile_state.kernels > _compiled_by_launches:
        outlive_test()


def forget_test() -> None:
    """Forget what the last test compiled, guessed and tuned. The kernels themselves stay compiled."""
    global _compiled_by_launches
    _compiled_by_launches = 0
    _launched.clear()
    for tuner in _tuners:  # or the next test would compile only the configuration that won
        getattr(tuner, "cache", {}).clear()
    for module in (compile_state, guesses, torch_values):
        module.forget_test()
