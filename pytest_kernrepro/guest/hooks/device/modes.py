"""Keeps our torch function modes in force wherever the script's code runs.

torch holds modes for each thread, and lifts one while it handles a call. So a new thread, a backward pass and the
body of a custom operator would all run without ours.
"""

from __future__ import annotations

import contextlib
import contextvars
import sys
import threading
from typing import Any, Iterator

from ...case.patch import wrap

_modes: list[Any] = []
_is_lifted = contextvars.ContextVar("is_lifted", default=False)


def enter(mode: Any) -> None:
    """Put a mode in force for the rest of the case."""
    if not _modes:
        wrap(threading.Thread, "_bootstrap_inner", call_in_force)
        variable = sys.modules["torch"].autograd.Variable
        variable._execution_engine = _Engine(variable._execution_engine)
    _modes.append(mode)
    mode.__enter__()


def call_in_force(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    present = sys.modules["torch"].overrides._get_current_function_mode_stack()
    with contextlib.ExitStack() as stack:
        for mode in _modes:
            if mode not in present and not _is_lifted.get():
                stack.enter_context(mode)
        return function(*args, **kwargs)


def others() -> list[Any]:
    """Return the modes in force that are not ours."""
    return [mode for mode in sys.modules["torch"].overrides._get_current_function_mode_stack() if mode not in _modes]


@contextlib.contextmanager
def lifted() -> Iterator[None]:
    """Take our modes away for a while, and leave the others in force."""
    before = sys.modules["torch"].overrides._get_current_function_mode_stack()
    _set_stack(others())
    token = _is_lifted.set(True)
    try:
        yield
    finally:
        _is_lifted.reset(token)
        _set_stack(before)


def _set_stack(modes: list[Any]) -> None:
    native = sys.modules["torch"]._C
    for _ in range(native._len_torch_function_stack()):
        native._pop_torch_function_stack()
    for mode in modes:
        native._push_on_torch_function_stack(mode)


class _Engine:
    """Stands in front of autograd's engine, whose own methods cannot be replaced."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        return call_in_force(self._engine.run_backward, *args, **kwargs)
