"""Applies an accelerator's autocast to the tensors that are said to be there.

torch keeps the accelerator's autocast state as usual, so libraries can ask for it. The casts themselves are those of
the processor's autocast, except for the operations on which the two differ.
"""

from __future__ import annotations

import sys
from typing import Any

from .placement import tensors_in

#: On a GPU these run in float32, and on the processor in the type of their input.
_IN_FLOAT32 = {
    "__pow__", "__rpow__", "__rdiv__", "__rtruediv__", "acos", "asin", "cosh", "cosine_similarity", "cumprod", "cumsum",
    "erfinv", "exp", "expm1", "group_norm", "layer_norm", "log", "log10", "log1p", "log2", "log_softmax", "logsumexp",
    "norm", "normalize", "pdist", "pow", "reciprocal", "renorm", "rsqrt", "sinh", "softmax", "softmin", "softplus",
    "square", "sum", "tan", "linalg_norm", "linalg_vector_norm", "interpolate",
}  # fmt: skip
#: On a GPU these run in the lower precision.
_LOWERED = frozenset(["addmv", "addr", "einsum", "mv"])
#: On a GPU these run in the widest type among their inputs.
_WIDENED = frozenset(["dot", "vdot", "tensordot"])
#: The processor's autocast changes these, and a GPU's does not.
_UNTOUCHED = frozenset(["pad", "avg_pool3d", "max_pool3d"])


def call(kind: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a torch function whose inputs are on that kind of accelerator."""
    torch = sys.modules["torch"]
    if not (kind and hasattr(torch, "get_autocast_dtype") and torch.is_autocast_enabled(kind)):
        return function(*args, **kwargs)
    name, lower = getattr(function, "__name__", ""), torch.get_autocast_dtype(kind)
    if not name or isinstance(function, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        return function(*args, **kwargs)  # a backward pass or a custom operator, whose own calls come here
    if kwargs.get("dtype") is None and kwargs.get("out") is None:
        mixed = len({each.dtype for each in tensors_in(args)}) > 1
        if name in _IN_FLOAT32 or name in _LOWERED or (name in _WIDENED and mixed):
            dtype = lower if name in _LOWERED else torch.float32
            args = [_cast(torch, value, dtype) for value in args]
            kwargs = {key: _cast(torch, value, dtype) for key, value in kwargs.items()}
    with torch.autocast("cpu", dtype=lower, enabled=lower != torch.float32 and name not in _WIDENED | _UNTOUCHED):
        return function(*args, **kwargs)


def _cast(torch: Any, value: Any, dtype: Any) -> Any:
    eligible = isinstance(value, torch.Tensor) and value.dtype in (torch.float16, torch.bfloat16, torch.float32)
    return value.to(dtype) if eligible else value
