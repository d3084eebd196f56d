"""Keeps on the processor the tensors that are sent to an accelerator, and makes them say that they are there."""

from __future__ import annotations

import functools
import importlib
import re
import sys
import traceback
from typing import Any, Callable

from ...case import ending, giveup
from ...case.patch import wrap
from ...wire import ON_PROCESSOR
from . import autocast, callers, modes, replaced
from .placement import kind_among, kind_of, kind_of_storage, place, place_storage, storage_of, tensors_in

#: The kinds of accelerator that are presented. A bare index, as in `device=0`, means the first.
kinds: list[str] = []
#: Whether another mode, around ours, deals with the operations that torch has only for a device.
left_to_caller = False

ONLY_ON_DEVICE = re.compile(r"not implemented for '|with arguments from the 'CPU' backend")
#: Without a device these share the memory of a NumPy array, where a device would get a copy.
_SHARING = ("as_tensor", "asarray")
#: For each backward pass under way, where the tensors that it started from are.
_backward_kind = [""]
_HOOKS = ("register_hook", "register_post_accumulate_grad_hook")


def adapt(torch: Any, kind: str) -> None:
    class Placing(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if is_traced():
                return _call_on_host(function, args, kwargs or {})
            return call_placed(function, args, kwargs or {})

    is_traced = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", bool)
    add_kind(torch, kind)
    _override_property(torch, "device", lambda kind: torch.device(kind, 0))
    _override_property(torch, "is_cpu", lambda kind: False)
    wrap(torch.Tensor, "get_device", lambda real, x: 0 if kind_of(x) and callers.is_shown() else real(x))
    torch.Tensor.record_stream = lambda tensor, stream: None
    wrap(torch.autograd.function.BackwardCFunction, "apply", _backward)
    wrap(torch.autograd.function.BackwardCFunction, "apply_boxed", _backward, optional=True)
    wrap(importlib.import_module("torch.utils._device").DeviceContext, "__torch_function__", _with_default_device)
    torch.serialization.register_package(0, _saved_location, _restored)
    torch.Generator = _generator_class(torch.Generator)
    ending.excuses.append(_refused_as_on_host)
    modes.enter(Placing())


def add_kind(torch: Any, kind: str) -> None:
    """Present one more kind of accelerator, with its `is_npu` and `.npu()`."""
    if kind in kinds:
        return
    kinds.append(kind)
    _override_property(torch, f"is_{kind}", kind.__eq__)
    if not hasattr(torch.Tensor, kind):

        def move(thing: Any, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
            return thing.to(kind, **options)

        setattr(torch.Tensor, kind, move)
        setattr(torch.nn.Module, kind, move)


def _override_property(torch: Any, name: str, answer: Callable[[str], Any]) -> None:
    """Give tensors on an accelerator their own value of a property."""
    real = getattr(torch.Tensor, name, None)

    def read(tensor: Any) -> Any:
        kind = callers.is_shown() and kind_of(tensor)
        if kind or not real:
            return answer(kind) if kind else False
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
            return real.__get__(tensor)
        with torch._C.DisableTorchFunction():  # a function mode would ask again, on its own behalf
            return real.__get__(tensor)

    read.__name__ = name
    setattr(torch.Tensor, name, property(read))


def kind_named(device: Any) -> str | None:
    """Return the presented kind that a `device` argument names, "" for the host, and None for anything else."""
    if isinstance(device, int):
        return None if isinstance(device, bool) else kinds[0]
    if isinstance(device, sys.modules["torch"].device):
        device = device.type
    if not isinstance(device, str):
        return None
    name = device.partition(":")[0]
    return name if name in kinds else "" if name == "cpu" else None


def _on_host(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any, dict[str, Any], str | None]:
    """Return the same call for the processor, and where it was to put its result (None: with its inputs)."""
    torch, name = sys.modules["torch"], getattr(function, "__name__", "")
    if name == "cpu":
        return function, args, kwargs, ""
    if name in kinds:
        return torch.Tensor.to, (args[0], "cpu"), {key: kwargs[key] for key in kwargs if key == "memory_format"}, name
    if name == "pin_memory":  # which takes a driver, and changes no value
        return torch.clone, args[:1], {}, ""
    if kwargs.get("pin_memory"):
        kwargs = {**kwargs, "pin_memory": False}
    if name == "to" and len(args) > 1 and kind_named(args[1]) is not None:
        return function, (args[0], "cpu", *args[2:]), kwargs, kind_named(args[1])
    if kind_named(kwargs.get("device")) is not None and name != "_parse_to":
        return function, args, {**kwargs, "device": "cpu"}, kind_named(kwargs["device"])
    return function, args, kwargs, None


def _call_on_host(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Make the call on the processor. `torch.compile` traces through this, so it marks nothing."""
    function, args, kwargs, _ = _on_host(function, args, kwargs)
    return function(*args, **kwargs)


def call_placed(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a torch function on the processor, and mark its results with the place where a card would leave them."""
    name = getattr(function, "__name__", "")
    if name in ("_parse_to", "device", "__set__"):
        return function(*args, **kwargs)
    if name == "type" and len(args) > 1 and hasattr(args[1], "presented_kind"):
        return call_placed(sys.modules["torch"].Tensor.to, (args[0], args[1].presented_kind, args[1].dtype), {})
    inputs = tensors_in((args, kwargs))
    source = kind_among(inputs)
    function, args, kwargs, destination = _on_host(function, args, kwargs)
    if name in ("to", "type_as") and len(inputs) == 2:
        destination = kind_of(inputs[1])
    if not (source or destination):
        with replaced.running_on("", []):
            return function(*args, **kwargs)
    if name in _HOOKS:
        args = (args[0], functools.partial(_call_with_placed, source, args[1]), *args[2:])
    if name in ("backward", "grad"):
        function = functools.partial(_differentiate, source, function)
    is_transfer = destination not in (None, source) and (not destination or name in ("to", *kinds))
    try:
        with replaced.running_on("" if is_transfer else source or destination or "", inputs):
            result = autocast.call(source, function, args, kwargs)
    except RuntimeError as error:
        if not left_to_caller:
            fault_if_only_on_device(error)
        raise
    if destination is not None and _is_plain_tensor(result):
        return _moved(result, inputs, destination, always_copy=name in _SHARING and not inputs)
    place_results(result, inputs, source if destination is None else destination)
    return result


def fault_if_only_on_device(error: Exception) -> str:
    """Make the verdict `error` if torch has the operation only for a device. Else return the error's first line."""
    reason = str(error).partition("\n")[0][:200]
    if ONLY_ON_DEVICE.search(reason):
        giveup.raise_error(f"{ON_PROCESSOR}, where torch cannot do this: {reason}")
    return reason


def _refused_as_on_host(error: BaseException) -> str:
    """Return our limit if torch's Python code, which is told the truth, refused a marked tensor as a CPU tensor."""
    reason = str(error).partition("\n")[0][:200] if isinstance(error, NotImplementedError) else ""
    if not re.search(r"\bCPU\b", reason):
        return ""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_ours = str(frame.f_globals.get("__name__")).startswith("torch.") and kind_among(list(frame.f_locals.values()))
    return f"{ON_PROCESSOR}, where torch cannot do this: {reason}" if is_ours else ""


def _is_plain_tensor(value: Any) -> bool:
    """Whether it is a tensor in the processor's memory, and not a meta or a fake one."""
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        return isinstance(value, torch.Tensor) and torch._C._TensorBase.is_cpu.__get__(value)


def _moved(result: Any, inputs: list[Any], kind: str, *, always_copy: bool) -> Any:
    """Place a moved tensor. Between host and device it is copied, as scripts keep the original for reference."""
    shared = any(storage_of(each) == storage_of(result) for each in inputs[:1])
    if always_copy or (shared and kind_of(result) != kind):
        result = result.clone()
    place(result, kind)
    return result


def place_results(result: Any, inputs: list[Any], kind: str) -> None:
    """Mark the new tensors in a result. A host tensor that was only written to, or viewed, stays on the host."""
    outputs = tensors_in(result)
    old = set(map(storage_of, inputs)) - {None} if outputs and kind else set()
    for tensor in outputs if kind else ():
        if storage_of(tensor) not in old and _is_plain_tensor(tensor):
            place(tensor, kind)


def _call_with_placed(kind: str, function: Any, /, *args: Any) -> Any:
    """Mark gradients as they are handed to Python, since autograd makes them in C++, out of our sight."""
    place_results(args, [], kind)
    return function(*args)


def _differentiate(kind: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    _backward_kind.append(kind)
    try:
        return function(*args, **kwargs)
    finally:
        _backward_kind.pop()


def _backward(apply: Any, context: Any, /, *gradients: Any) -> Any:
    return _call_with_placed(_backward_kind[-1], apply, context, *gradients)


def _with_default_device(real: Any, context: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """Apply `set_default_device` and `with torch.device(...)`, which torch does after our mode has seen a call."""
    makes_tensor = function in sys.modules["torch.utils._device"]._device_constructors()
    if makes_tensor and kind_named(context.device) and (kwargs or {}).get("device") is None:
        traced = getattr(sys.modules["torch"].compiler, "is_dynamo_compiling", bool)()
        return (_call_on_host if traced else call_placed)(function, args, {**(kwargs or {}), "device": context.device})
    return real(context, function, types, args, kwargs)


def _saved_location(storage: Any) -> str | None:
    kind = kind_of_storage(storage)
    return f"{kind}:0" if kind else None


def _restored(storage: Any, location: str) -> Any:
    kind = kind_named(location)
    if not kind:
        return None
    place_storage(storage, kind)
    return storage


def _generator_class(real: Any) -> type:
    class AnyGenerator(type(real)):  # type: ignore[misc]
        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, real)

    def new(cls: type, device: Any = "cpu") -> Any:
        return real("cpu" if kind_named(device) else device)

    return AnyGenerator("Generator", (real,), {"__new__": new, "__module__": real.__module__})
