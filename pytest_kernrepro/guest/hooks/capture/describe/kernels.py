"""Reads a function that has `@triton.jit`, in whichever way its release of Triton keeps it."""

from __future__ import annotations

import functools
import inspect
import re
import textwrap
from typing import Any, NamedTuple

_CLASSES = frozenset({"JITFunction", "InterpretedFunction", "ConstexprFunction"})
_BY_PARAMETER = ("do_not_specialize", "do_not_specialize_on_alignment")


class CannotStandAlone(Exception):
    """Says why no script could repeat a launch without the job's own code."""


class Kernel(NamedTuple):
    fn: Any  # the Python function, which holds the globals
    source: str  # from `def` on
    decorator: str  # its full name
    options: dict[str, Any]  # the decorator's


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


def _options(kernel: Any) -> dict[str, Any]:
    """Return the decorator's options that change the code. The interpreter keeps them as they were given."""
    given = dict(getattr(kernel, "kwargs", None) or vars(kernel))
    for option in _BY_PARAMETER if hasattr(kernel, "params") else ():
        given[option] = [each.name for each in kernel.params if getattr(each, option, False)]
    return {option: given[option] for option in (*_BY_PARAMETER, "noinline", "debug") if given.get(option)}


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
