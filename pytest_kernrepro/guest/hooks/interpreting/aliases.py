"""Lets an interpreted kernel call Triton's built-in functions under any name.

The interpreter replaces the attributes of `triton.language` while a kernel runs, so it misses a name that was bound
earlier, as by `exp = tl.exp`, and the functions of other modules. All of those are one small wrapper, which refuses a
call from outside a compiler. Changing that wrapper's code reaches every name for it.
"""

from __future__ import annotations

import functools
import sys
from types import FunctionType
from typing import Any, Callable, Iterator

from ...case import launches
from ...case.launches import Launch
from ...case.patch import wrap

#: The name in `triton.language.core` by which the changed wrappers find `_call`.
_ENTRY = "_kernrepro_call"
#: Built-ins for which the interpreter has functions of its own.
_REPLACED = ("reduce", "associative_scan", "static_assert", "static_print", "multiple_of", "max_contiguous",
             "max_constancy")  # fmt: skip

_kernels_running = 0
_seen_modules: set[str] = set()


def adapt(interpreter: Any) -> None:
    language = interpreter.tl
    if not hasattr(interpreter, "interpreter_builder"):
        return  # Triton 2's interpreter is of another design
    setattr(language.core, _ENTRY, functools.partial(_call, interpreter))
    launches.subscribe(launches.RUN, _during_launch)
    wrap(interpreter, "_patch_lang", functools.partial(_with_language_visible, language))
    wrap(language.core, "builtin", lambda decorate, function: _reroute(decorate(function)))
    for loop in filter(None, (getattr(language.core, name, None) for name in ("range", "static_range"))):
        loop.__init__, loop.__iter__ = _start_loop, _iterate


def _during_launch(launch: Launch, carry_on: Callable[[], Any]) -> Any:
    global _kernels_running
    for name in [name for name in sys.modules if name.startswith("triton.language") and name not in _seen_modules]:
        _seen_modules.add(name)
        for value in list(vars(sys.modules[name]).values()):
            _reroute(value)
    _kernels_running += 1
    try:
        return carry_on()
    finally:
        _kernels_running -= 1


def _rerouted(fn: Any) -> Any:
    """Return a function with a wrapper's new code. Like the old code, it has the one free variable `fn`."""
    return lambda *args, **kwargs: _kernrepro_call(fn, args, kwargs)  # type: ignore[name-defined]  # noqa: F821


_NEW_CODE = _rerouted(None).__code__


def _reroute(value: Any) -> Any:
    if (
        isinstance(value, FunctionType)
        and value.__code__.co_freevars == ("fn",)
        and "ValueError" in value.__code__.co_names
        and _ENTRY in value.__globals__
    ):
        value.__code__ = _NEW_CODE
    return value


def _call(interpreter: Any, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    keyword = "_semantic" if hasattr(interpreter, "interpreter_semantic") else "_builder"
    if kwargs.get(keyword) is not None:
        return function(*args, **kwargs)
    if not _kernels_running:
        raise ValueError(f"{function.__name__} can be called only inside a function that has @triton.jit")
    if function.__name__ in _REPLACED and function.__module__ == interpreter.tl.core.__name__:
        replacement = getattr(interpreter.tl, function.__name__)
        if getattr(replacement, "__wrapped__", None) is not function:
            return replacement(*args, **kwargs)
    return function(*args, **{**kwargs, keyword: getattr(interpreter, f"interpreter{keyword}")})


def _with_language_visible(language: Any, patch_language: Any, function: Any) -> Any:
    """Put `triton.language` among a function's globals, where the interpreter needs it and a compiler does not."""
    if not any(value is language or value is language.core for value in function.__globals__.values()):
        function.__globals__["_kernrepro_language"] = language
    return patch_language(function)


def _start_loop(loop: Any, arg1: Any, arg2: Any = None, step: Any = None, *options: Any, **more: Any) -> None:
    loop.start, loop.end = (0, arg1) if arg2 is None else (arg1, arg2)
    loop.step = 1 if step is None else step


def _iterate(loop: Any) -> Iterator[int]:
    return iter(range(loop.start, loop.end, loop.step))
