"""Notes which kernel is being compiled or interpreted, and how long compiling has taken.

The agent reads these notes to show progress, to keep finished compiles out of the case's time limit, and to name the
kernel and the configuration that a failure belongs to.
"""

from __future__ import annotations

import re
import time
from typing import Any, Callable

from .. import wire
from ..case import imports, launches, notes
from ..case.launches import Launch
from ..case.patch import wrap

_NOT_CONFIGURATION = ("grid", "warmup", "stream")
_LONGEST_VALUE = 60
_LONGEST_ERROR = 1000

#: The launches that have begun and not ended, each with whether it has started a compile.
_running: dict[Launch, bool] = {}


def install(settings: wire.NoSettings) -> None:
    launches.subscribe(launches.RECORD, _follow_launch)
    imports.after("triton.compiler.compiler", _watch_triton)
    imports.after("jax._src.compiler", lambda jax: wrap(jax, "compile_or_get_cached", _time_computation, optional=True))


def _watch_triton(compiler: Any) -> None:
    """Take the making of a kernel's IR as the start of a compile, since Triton skips it when a cache holds it."""
    wrap(getattr(compiler, "ASTSource", None), "make_ir", _start_compile, optional=True)


def _start_compile(make_ir: Any, /, *args: Any, **kwargs: Any) -> Any:
    for launch in list(_running)[-1:]:
        _running[launch] = True
        notes.note(busy_with=_described(launch))
    return make_ir(*args, **kwargs)


def _follow_launch(launch: Launch, carry_on: Callable[[], Any]) -> Any:
    began = time.monotonic()
    _running[launch] = False
    if launch.interpreted:
        notes.note(busy_with=_described(launch))
    try:
        result = carry_on()
    except Exception as error:
        notes.note(busy_with=None, failed_in={**_described(launch), "error": _recognisable_words(error)})
        raise
    else:
        if launch.interpreted or _running[launch]:
            notes.note(busy_with=None)
        return result
    finally:
        if _running.pop(launch):
            notes.compiled(launch.name, time.monotonic() - began)


def _recognisable_words(error: Exception) -> str:
    """Return words by which to know the error again in the case's output, where paths will have been shortened."""
    phrases = re.split(r"\n|\S*/\S*", str(error)[:_LONGEST_ERROR].rpartition(" ")[0])
    return max(phrases, key=len).strip() or str(error).partition("/")[0][:_LONGEST_VALUE] or type(error).__name__


def _described(launch: Launch) -> dict[str, str]:
    """Return the kernel's name, and its constants and launch options as `NAME=value` words."""
    kernel = launch.kernel
    parameters = getattr(kernel, "arg_names", ())
    annotations = getattr(getattr(kernel, "fn", None), "__annotations__", {})
    constants = {name for name, annotation in annotations.items() if "constexpr" in str(annotation)}
    words = [
        f"{name}={_spelled(value)}"
        for name, value in launch.given().items()
        if name in constants or (name not in parameters and name not in _NOT_CONFIGURATION and value is not None)
    ]
    return {"kernel": launch.name, "config": ", ".join(words)}


def _spelled(value: Any) -> str:
    value = getattr(value, "value", value)
    return str(getattr(value, "__name__", value))[:_LONGEST_VALUE]


def _time_computation(compile_: Any, /, *args: Any, **kwargs: Any) -> Any:
    began = time.monotonic()
    executable = compile_(*args, **kwargs)
    notes.compiled("a JAX computation", time.monotonic() - began)
    return executable
