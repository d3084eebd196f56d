"""Notes the last Triton launch that began, as source text that can repeat it on zeros."""

from __future__ import annotations

import math
from typing import Any, Callable

from .. import wire
from ..case import launches, notes
from ..case.launches import Launch


def install(settings: wire.NoSettings) -> None:
    launches.subscribe(launches.RECORD, _record)


def _record(launch: Launch, carry_on: Callable[[], Any]) -> Any:
    try:
        described = _described(launch.kernel, launch.given())
    except Exception:  # an argument that has no spelling; the script's own launch must go ahead
        described = None
    notes.note(launch=described)
    return carry_on()


def _described(kernel: Any, given: dict[str, Any]) -> wire.LaunchRecord:
    grid = given.pop("grid")
    given.pop("warmup", None)
    tensors = {name: value for name, value in given.items() if hasattr(value, "data_ptr")}
    return {
        "kernel": kernel.fn.__name__,
        "grid": [int(size) for size in (grid(given) if callable(grid) else grid)],
        "parameters": list(kernel.arg_names),
        "tensors": {name: (list(each.shape), str(each.dtype)) for name, each in tensors.items()},
        "values": {name: _as_source(value) for name, value in given.items() if name not in tensors},
    }


def _as_source(value: Any) -> str:
    if type(value).__name__ == "constexpr":
        return _as_source(value.value)
    if type(value).__name__ == "dtype" and type(value).__module__.startswith("triton"):
        return "tl." + str(value.name).replace("fp", "float").replace("bf", "bfloat")
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
    if value is None or isinstance(value, bool):
        return repr(value)
    if isinstance(value, (int, str)):
        return repr(int(value) if isinstance(value, int) else value)
    return str(value.fn.__name__)  # another kernel
