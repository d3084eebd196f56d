"""A hook that notes `launch`: the last Triton launch that began, as source text that can repeat it on zeros."""

from __future__ import annotations

import math
from typing import Any

from . import imports, notes
from .overrides import wrap_run


def install(settings: dict[str, Any]) -> None:
    imports.after("triton.runtime.jit", lambda jit: wrap_run(jit.JITFunction, _launch))
    imports.after("triton.runtime.interpreter", lambda it: wrap_run(it.InterpretedFunction, _launch))


def _launch(run: Any, kernel: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    try:
        launch = _described(kernel, {**dict(zip(kernel.arg_names, args)), **kwargs})
    except Exception:  # an argument that has no spelling; the script's own launch must go ahead
        launch = None
    notes.note(launch=launch)
    return run(kernel, *args, **kwargs)


def _described(kernel: Any, given: dict[str, Any]) -> dict[str, Any]:
    grid = given.pop("grid")
    given.pop("warmup", None)
    tensors = {name: value for name, value in given.items() if hasattr(value, "data_ptr")}
    return {
        "kernel": kernel.fn.__name__,
        "grid": [int(size) for size in (grid(given) if callable(grid) else grid)],
        "parameters": list(kernel.arg_names),
        "tensors": {name: [list(each.shape), str(each.dtype)] for name, each in tensors.items()},
        "values": {name: _spelled(value) for name, value in given.items() if name not in tensors},
    }


def _spelled(value: Any) -> str:
    if type(value).__name__ == "constexpr":
        return _spelled(value.value)
    if type(value).__name__ == "dtype" and type(value).__module__.startswith("triton"):
        return "tl." + str(value.name).replace("fp", "float").replace("bf", "bfloat")
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
    if value is None or isinstance(value, bool):
        return repr(value)
    if isinstance(value, (int, str)):
        return repr(int(value) if isinstance(value, int) else value)
    return str(value.fn.__name__)  # another kernel
