"""Reads a function that has `@triton.jit`, in whichever way its release of Triton keeps it."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import sys
import textwrap
from typing import Any, Iterator, NamedTuple

_CLASSES = frozenset({"JITFunction", "InterpretedFunction", "ConstexprFunction"})
_BY_PARAMETER = ("do_not_specialize", "do_not_specialize_on_alignment")


class CannotStandAlone(Exception):
    """Says why no script could repeat a launch without the job's own code."""


class WrongCall(CannotStandAlone):
    """Says what is wrong with the job's call of a kernel. Its cause is the exception that such a call raises."""


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    """Turn any failure into a refusal. A fork of Triton or torch may differ anywhere, and the job must go on."""
    try:
        yield
    except CannotStandAlone:
        raise
    except Exception as error:
        raise CannotStandAlone(f"its launch could not be read ({type(error).__name__}: {error})") from error


class Kernel(NamedTuple):
    fn: Any  # the Python function, which holds the globals
    source: str  # from `def` on
    decorator: str  # its full name
    options: dict[str, Any]  # the decorator's
    target: Any = None  # what it is compiled for, if that is not the driver's choice


def is_kernel(value: Any) -> bool:
    return isinstance(value, Kernel) or any(kind.__name__ in _CLASSES for kind in type(value).__mro__)


def read_kernel(value: Any) -> Kernel:
    if isinstance(value, Kernel):
        return value
    kinds = {kind.__name__ for kind in type(value).__mro__}
    source = getattr(value, "src", None) or _without_decorators(source_of(value.fn))
    if "ConstexprFunction" in kinds:
        return Kernel(value.fn, source, "triton.constexpr_function", {})
    decorator = "triton.experimental.gluon.jit" if "GluonJITFunction" in kinds else "triton.jit"
    return Kernel(value.fn, source, decorator, _options(value))


def symbol_of(value: Any) -> str | None:
    """Return the name that a compiled function has in the IR. Before Triton 3.4 that leaves out its module."""
    if not hasattr(value, "params"):
        return None
    full_name = getattr(sys.modules["triton.runtime.jit"], "get_full_name", None)
    return str(full_name(value) if full_name else value.__name__)


def _options(kernel: Any) -> dict[str, Any]:
    """Return the decorator's options that change the code. The interpreter keeps them as they were given."""
    given = dict(getattr(kernel, "kwargs", None) or vars(kernel))
    for option in _BY_PARAMETER if hasattr(kernel, "params") else ():
        given[option] = [each.name for each in kernel.params if getattr(each, option, False)]
    return {option: given[option] for option in (*_BY_PARAMETER, "noinline", "debug") if given.get(option)}


def as_written(definition: Any) -> Any:
    """Return the function or class whose source, with its decorators, made this one."""
    for cell in getattr(definition, "__closure__", None) or ():  # a decorator need not have said what it wraps
        inner = cell.cell_contents
        if inspect.isfunction(inner) and inner.__globals__.get(inner.__name__) is definition:
            return inner
    return inspect.unwrap(definition)


@functools.lru_cache(maxsize=4096)
def source_of(definition: Any) -> str:
    """Return the source of a function or a class, with its decorators."""
    try:
        source = textwrap.dedent(inspect.getsource(definition))
    except (OSError, TypeError):
        source = ""
    if definition.__name__ == "<lambda>" or not re.match(r"@|def |class ", source):
        raise CannotStandAlone(f"the source of {definition.__qualname__} cannot be read")
    return source


def _without_decorators(source: str) -> str:
    return source[next(re.finditer(r"^def\s", source, re.MULTILINE)).start() :]
