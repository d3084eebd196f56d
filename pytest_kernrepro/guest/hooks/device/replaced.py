"""Runs the kernels with which a library replaces torch's own operators on the accelerator.

The dispatcher sees tensors on the processor, so the replacement is registered there. Arguments cannot tell whether it
is meant: a factory has none, and torch makes temporaries in C++. What tells is the call that the script made.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import warnings
from typing import Any, Iterator

from ...case import launches, notes
from . import modes
from .placement import kind_of, place, storage_of, tensors_in

_EXACT = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


class _Call(threading.local):
    """Describes the script's call of torch that is under way in this thread."""

    kind = ""  # of the accelerator that it runs on, or "" for the processor
    inputs: list[Any] = []


_call = _Call()


@contextlib.contextmanager
def running_on(kind: str, inputs: list[Any]) -> Iterator[None]:
    outer = _call.kind, _call.inputs
    _call.kind, _call.inputs = kind, inputs
    try:
        yield
    finally:
        _call.kind, _call.inputs = outer


def register(impl: Any, library: Any, op_name: Any, kernel: Any, options: dict[str, Any]) -> None:
    """Register with `impl` a kernel for the processor that calls the library's `kernel` in place of the device's."""
    torch = sys.modules["torch"]
    if not hasattr(torch.library, "get_kernel"):
        notes.note(fault=f"a library replaces torch's own {op_name} on the device, which takes torch 2.9 or a device")
        return
    _keep_out_of_launches()
    name = op_name if isinstance(op_name, str) else op_name.name()
    name = name if "::" in name else f"aten::{name}"
    try:
        original = torch.library.get_kernel(name, "CPU")
    except RuntimeError:  # torch has this operator only for devices, or not at all
        original = None

    def choose(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        if original is not None and not _call.kind:
            return original.call_boxed(keys, *_numbers_as_tensors(name, args), **kwargs)
        _place_temporaries((args, kwargs))
        with running_on("", []):
            return modes.call_in_force(kernel, *((keys, *args) if options.get("with_keyset") else args), **kwargs)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the processor's kernel is overridden
        impl(library, op_name, choose, "CPU", **{**options, "with_keyset": True})


@functools.lru_cache(maxsize=None)
def _keep_out_of_launches() -> None:
    """Leave torch's own kernels to the copies that Triton's interpreter makes, also during a backward pass."""

    def launch(_: launches.Launch, carry_on: Any) -> Any:
        with running_on("", []):
            return carry_on()

    launches.subscribe(launches.CHANGE, launch)


def _numbers_as_tensors(name: str, args: Any) -> list[Any]:
    """Undo what the dispatcher does for a kernel in Python, which gets the tensor in `x + 1` as a plain number."""
    torch = sys.modules["torch"]
    parameters = torch._C._get_schema(*name.partition(".")[::2]).arguments
    other = next(iter(tensors_in(args)), None)

    def as_tensor(number: Any) -> Any:
        exact = torch.tensor(number, dtype=getattr(torch, _EXACT[type(number)]))
        if other is None or torch.result_type(other, exact) == torch.result_type(other, number):
            return exact
        return exact.to(torch.result_type(other, number))

    wanted = (str(parameter.type) in ("Tensor", "Optional[Tensor]") for parameter in parameters)
    return [as_tensor(arg) if is_tensor and type(arg) in _EXACT else arg for arg, is_tensor in zip(args, wanted)]


def _place_temporaries(arguments: Any) -> None:
    on_host = {storage_of(tensor) for tensor in _call.inputs if not kind_of(tensor)}
    for tensor in tensors_in(arguments) if _call.kind else ():
        if storage_of(tensor) not in on_host:
            place(tensor, _call.kind)
