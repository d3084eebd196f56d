"""Answers what scripts and libraries ask of `torch.cuda`, or of `torch.npu` and its like."""

from __future__ import annotations

import contextlib
import functools
import sys
import time
from typing import Any, Callable

from ...case import giveup, imports
from ...case.patch import wrap
from . import callers
from .card import Card, lacking_property
from .generator import GENERATOR

_NO_EFFECT = (
    "synchronize", "set_device", "set_stream", "empty_cache", "init", "ipc_collect", "seed", "seed_all",
    "reset_peak_memory_stats", "reset_max_memory_allocated", "reset_max_memory_cached",
    "reset_accumulated_memory_stats", "set_per_process_memory_fraction", "set_sync_debug_mode", "set_compile_mode",
)  # fmt: skip
_BUILT_IN = ("cuda", "xpu")
_MEMORY_IN_USE = ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")
_TENSOR_TYPES = ("Float", "Double", "Half", "BFloat16", "Byte", "Char", "Short", "Int", "Long", "Bool")

#: Turns a figure that only a device could measure into what the script is given. Compile mode marks it as unknown.
unmeasured: Callable[[Any], Any] = lambda figure: figure  # noqa: E731


def adapt(torch: Any, card: Card) -> None:
    """Make `torch.accelerator` answer for the card, and the card's own module too if torch comes with it."""
    general = {
        **functions(torch, card),
        "current_accelerator": lambda **options: torch.device(card.kind),
        "current_device_index": always(0),
        "set_device_index": always(None),
        "device_index": _Scope,
    }
    _replace(getattr(torch, "accelerator", None), general)
    wrap(torch, "get_device_module", lambda real, device=None: real(device or card.kind), optional=True)
    if card.kind not in _BUILT_IN:
        return
    module = getattr(torch, card.kind)
    _replace(module, functions(torch, card))
    vars(module).update(classes(torch, card.kind), default_generators=(GENERATOR,))
    wrap(module, "_lazy_init", callers.either(refusal(f"what the script asks of torch.{card.kind}")))
    if card.kind == "cuda":
        _adapt_cuda(torch, card)


def _adapt_cuda(torch: Any, card: Card) -> None:
    cuda = torch.cuda
    _replace(cuda.nvtx, dict.fromkeys(("range_push", "range_pop", "range_start", "range_end", "mark"), always(0)))
    imports.after("torch.utils._triton", _answer_afresh)
    wrap(cuda.CUDAGraph, "__new__", refusal("a CUDA graph"))
    # Scripts tell the vendors apart by which of these is set.
    for name, default in card.torch_version.items():
        setattr(torch.version, name, default and (getattr(torch.version, name, None) or default))


def _answer_afresh(helpers: Any) -> None:
    """Bypass torch's cache of `has_triton` and its like, so that libraries do not get the answer that torch got."""
    for name, cached in list(vars(helpers).items()):
        if hasattr(cached, "cache_clear"):
            wrap(helpers, name, callers.either(cached.__wrapped__))
            getattr(helpers, name).cache_clear = cached.cache_clear


def _replace(module: Any, answers: dict[str, Any]) -> None:
    for name, answer in answers.items():
        wrap(module, name, callers.either(answer), optional=True)


def functions(torch: Any, card: Card) -> dict[str, Any]:
    """Return the functions of a module like `torch.cuda`, for one device that is never behind the host."""
    memory, stream = card.properties["total_memory"], _Stream()
    return {
        **dict.fromkeys(_NO_EFFECT, always(None)),
        **dict.fromkeys(_MEMORY_IN_USE, lambda *args, **kwargs: unmeasured(0)),
        **dict.fromkeys(("is_available", "is_initialized"), always(True)),
        **dict.fromkeys(("current_stream", "default_stream"), always(stream)),
        **dict.fromkeys(("manual_seed", "manual_seed_all"), GENERATOR.manual_seed),
        "stream": _Scope,
        "device_count": always(1),
        "current_device": always(0),
        "is_current_stream_capturing": always(False),
        "initial_seed": torch.initial_seed,
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "get_rng_state_all": lambda: [torch.get_rng_state()],
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
        "set_rng_state_all": lambda states: torch.set_rng_state(states[0]),
        "get_device_name": always(card.properties["name"]),
        "get_device_capability": lambda device=None: card.capability,
        "get_device_properties": always(_Properties(card)),
        "is_bf16_supported": lambda including_emulation=True: including_emulation or card.capability >= (8, 0),
        "is_tf32_supported": lambda: card.capability >= (8, 0),
        "mem_get_info": always((memory, memory)),
    }


def classes(torch: Any, kind: str) -> dict[str, Any]:
    """Return the classes of such a module."""
    return {
        **dict.fromkeys(("device", "device_of", "_DeviceGuard", "StreamContext"), _Scope),
        **dict.fromkeys(("Stream", "ExternalStream"), _Stream),
        "Event": _Event,
        **{f"{name}Tensor": _tensor_type(getattr(torch, f"{name}Tensor"), kind) for name in _TENSOR_TYPES},
    }


def refusal(what: str) -> Callable[..., Any]:
    """Return a function that skips the case: any answer would be made up."""
    return lambda *args, **kwargs: giveup.cannot_run(f"{what} takes a real device: run it on a stack that has one")


def always(answer: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: answer


def _tensor_type(on_host: Any, kind: str) -> type:
    """Return a class like `torch.cuda.FloatTensor`."""

    class TensorType(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return on_host(*args).to(kind)

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, on_host) and instance.device.type == kind

    return TensorType(on_host.__name__, (), {"dtype": on_host.dtype, "presented_kind": kind})


class _Properties:
    def __init__(self, card: Card) -> None:
        vars(self).update(card.properties)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name if name.startswith("_") else lacking_property(name))

    def __repr__(self) -> str:
        return f"DeviceProperties({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


class _Scope(contextlib.ContextDecorator):
    """Selects the only device, or a stream on it, which changes nothing."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.idx = 0

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


class _Event:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.record()

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: _Event) -> Any:
        return unmeasured((end._time - self._time) * 1000)

    def query(self) -> bool:
        return True

    def synchronize(self, *other: Any) -> None:
        pass

    wait = synchronize


class _Stream(_Scope):
    cuda_stream = npu_stream = sycl_queue = stream_id = device_index = priority = 0
    query = _Event.query
    synchronize = wait_stream = wait_event = _Event.synchronize

    @functools.cached_property
    def device(self) -> Any:
        return sys.modules["torch"].empty(0, device=0).device

    def record_event(self, event: _Event | None = None) -> _Event:
        event = event or _Event()
        event.record()
        return event
