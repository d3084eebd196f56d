"""Runs the kernels that a library registers with torch's dispatcher for an accelerator.

The dispatcher sees tensors on the processor. So one kernel is registered for the processor, which chooses between the
library's own by where its arguments are said to be.
"""

from __future__ import annotations

import functools
import sys
from typing import Any

from ...case.patch import wrap
from . import modes, replaced, tensors
from .placement import kind_among

_ACCELERATOR_KEYS = ("CUDA", "PrivateUse1")
_ANY_DEVICE_KEYS = ("CompositeExplicitAutograd", "CompositeImplicitAutograd", "")


def adapt(torch: Any) -> None:
    wrap(torch.library.Library, "impl", _register)
    wrap(torch._ops.OpOverload, "redispatch", _redispatch, optional=True)


def _redispatch(redispatch: Any, operator: Any, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Keep a `device` from reaching C++ when a kernel hands its call on, which no function mode sees."""
    if not tensors.kind_named(kwargs.get("device")):
        return redispatch(operator, keys, *args, **kwargs)
    return tensors.call_placed(functools.partial(redispatch, operator, keys), args, kwargs)


def _register(impl: Any, library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> Any:
    key = dispatch_key or library.dispatch_key
    if fn is sys.modules["torch"].library.fallthrough_kernel or not _comes_from_outside_torch():
        return impl(library, op_name, fn, dispatch_key, **options)
    if library.ns == "aten":
        if key in _ACCELERATOR_KEYS:
            return replaced.register(impl, library, op_name, fn, options)
        return impl(library, op_name, fn, dispatch_key, **options)
    if key not in (*_ACCELERATOR_KEYS, "CPU"):
        in_force = functools.partial(modes.call_in_force, fn) if key in _ANY_DEVICE_KEYS else fn
        return impl(library, op_name, in_force, dispatch_key, **options)
    kernels = vars(library).setdefault("kernrepro_kernels", {}).setdefault(str(op_name), {})
    kernels[key] = fn
    if len(kernels) == 1:
        impl(library, op_name, functools.partial(_choose, kernels), "CPU", **options)
    return None


def _comes_from_outside_torch() -> bool:
    """Whether the registration was asked for by a script or a library. torch's own modules register many."""
    frame = sys._getframe(3)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(("torch.library", "torch._library")):
        frame = frame.f_back
    return not str(frame.f_globals.get("__name__")).startswith("torch.")


def _choose(kernels: dict[str, Any], /, *args: Any, **kwargs: Any) -> Any:
    on_device = next((kernels[key] for key in _ACCELERATOR_KEYS if key in kernels), None)
    kernel = on_device if on_device and kind_among((args, kwargs)) else kernels.get("CPU", on_device)
    return modes.call_in_force(kernel, *args, **kwargs)
