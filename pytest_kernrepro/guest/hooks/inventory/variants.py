"""Says which variant of a kernel a compile is for, and which of its failures the caller is prepared for."""

from __future__ import annotations

import contextlib
import dis
import functools
import hashlib
import os
import re
import sys
import threading
import traceback
from types import CodeType, FrameType
from typing import Any, Callable, Mapping

from ... import FOLDER, wire
from ...case import imports, notes, records, triton_options
from ...case.launches import Launch
from ...case.patch import wrap
from ...common.inventory_records import OUT_OF_RESOURCES, CompileFailure, UseRecord, VariantRecord

#: Triton's errors that code catches in order to try another configuration, as Triton's own autotuner does.
_CATCHABLE = frozenset({OUT_OF_RESOURCES, "CompileTimeAssertionFailure", "CompilationError"})
_MAIN_OPTIONS = ("num_warps", "num_stages")
_LONGEST_VALUE = 200

_settings: wire.InventorySettings
_uses: set[tuple[str, frozenset[str]]] = set()


class _Thread(threading.local):
    wants_key = False
    inductor: tuple[Any, Any] | None = None  # the kernel and the configuration that Inductor is compiling


_thread = _Thread()


class _KeyFound(BaseException):
    """Ends a call of `triton.compile` as soon as it knows under which name its cache would keep the kernel."""


def install(compiler: Any, settings: wire.InventorySettings) -> None:
    global _settings
    _settings = settings
    wrap(compiler, "get_cache_manager", _open_cache)
    imports.after("torch._inductor.runtime.triton_heuristics", _watch_inductor)


def _watch_inductor(heuristics: Any) -> None:
    wrap(getattr(heuristics, "CachingAutotuner", None), "_precompile_config", _inductor_compiles, optional=True)


def _inductor_compiles(compile_: Any, tuner: Any, config: Any, /, *args: Any, **kwargs: Any) -> Any:
    _thread.inductor = tuner, config
    try:
        return compile_(tuner, config, *args, **kwargs)
    finally:
        _thread.inductor = None


def _open_cache(open_cache: Any, key: str, /, *args: Any, **kwargs: Any) -> Any:
    if _thread.wants_key:
        raise _KeyFound(key)
    return open_cache(key, *args, **kwargs)


def key_of(compile_: Callable[[], Any]) -> str:
    """Return Triton's own name for a compile, without compiling."""
    _thread.wants_key = True
    try:
        compile_()
    except _KeyFound as found:
        return str(found)
    finally:
        _thread.wants_key = False
    raise NotImplementedError("this Triton compiles without asking its cache, so its kernels cannot be listed")


def of_compile(key: str, src: Any, target: Any = None, options: Any = None, **others: Any) -> VariantRecord:
    """Describe a call of `triton.compile`, given its arguments."""
    parameters = getattr(getattr(src, "fn", None), "arg_names", ())

    def name(place: Any) -> str:
        """Return a parameter's name. Releases of Triton give its name, its index, or a path into a tuple."""
        first, *inner = place if isinstance(place, tuple) else (place,)
        return (first if isinstance(first, str) else parameters[first]) + "".join(f"[{index}]" for index in inner)

    constexprs = {name(place): _spelled(value) for place, value in getattr(src, "constants", {}).items()}
    aligned = set(map(name, _aligned(getattr(src, "attrs", None))))
    types = {name(place): str(kind) for place, kind in getattr(src, "signature", {}).items()}
    signature = {each: kind + ":16" * (each in aligned) for each, kind in types.items() if each not in constexprs}
    # Triton 3.9 prints a warning when it has to choose this option.
    defaults = triton_options.backend_defaults(target, enable_fp_fusion=True)
    chosen = triton_options.backend_defaults(target, **(options or {}))
    kernel = getattr(src, "name", None) or os.path.splitext(os.path.basename(str(src)))[0]
    return _record(key, kernel, signature, constexprs, chosen, defaults)


def of_launch(launch: Launch) -> VariantRecord:
    """Describe a launch that Triton refused before it came to compile."""
    given = {name: value for name, value in launch.given().items() if name not in ("grid", "warmup")}
    parameters = {each.name: each.is_constexpr for each in getattr(launch.kernel, "params", ())}
    signature = {name: f"*{value.dtype}" for name, value in given.items() if hasattr(value, "data_ptr")}
    constexprs = {name: _spelled(value) for name, value in given.items() if parameters.get(name)}
    options = {name: value for name, value in given.items() if name not in parameters}
    record = _record("", launch.name, signature, constexprs, options, {})
    return {**record, "key": hashlib.sha256(ascii(record).encode()).hexdigest()}


def _record(
    key: str,
    name: str,
    signature: dict[str, str],
    constexprs: dict[str, str],
    options: Mapping[str, Any],
    defaults: Mapping[str, Any],
) -> VariantRecord:
    changed = {each: value for each, value in options.items() if (value or None) != (defaults.get(each) or None)}
    warps, stages = (options.get(each) if type(options.get(each)) is int else None for each in _MAIN_OPTIONS)
    return {
        "kind": "variant",
        "key": key,
        "name": name,
        "num_warps": warps,
        "num_stages": stages,
        "signature": signature,
        "constexprs": constexprs,
        "options": {each: _spelled(value) for each, value in changed.items() if each not in _MAIN_OPTIONS},
    }


def _aligned(attrs: Any) -> list[Any]:
    """Return the parameters that are known to be multiples of 16."""
    if isinstance(attrs, dict):
        return [place for place, facts in attrs.items() if ["tt.divisibility", 16] in map(list, facts)]
    return list(getattr(attrs, "divisibility_16", None) or getattr(attrs, "divisible_by_16", None) or ())


def _spelled(value: Any) -> str:
    """Return a value as text that is the same in every process."""
    value = getattr(value, "value", value)
    return re.sub(r" at 0x\w+", "", str(getattr(value, "__name__", value)))[:_LONGEST_VALUE]


def caught_by_callers() -> frozenset[str]:
    """Return those of Triton's errors that one of the calling functions names, and so presumably catches."""
    names: frozenset[str] = frozenset()
    frame: FrameType | None = sys._getframe()
    while frame:
        names |= _named_in(frame.f_code)
        frame = frame.f_back
    return names


@functools.lru_cache(maxsize=4096)
def _named_in(code: CodeType) -> frozenset[str]:
    if _CATCHABLE.isdisjoint(code.co_names):
        return frozenset()
    loads = (each.argval for each in dis.get_instructions(code) if each.opname.startswith("LOAD"))  # and no imports
    return _CATCHABLE.intersection(name for name in loads if isinstance(name, str))


def note_use(key: str, caught: frozenset[str]) -> None:
    if (key, caught) not in _uses:
        _uses.add((key, caught))
        records.add(UseRecord(kind="use", key=key, caught=sorted(caught)))


def raised(error: BaseException) -> CompileFailure:
    """Describe an exception, with the traceback that Python would print, less our own frames."""
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    own_frame = rf'(?m)^  File "{re.escape(FOLDER)}.*\n(?:    .*\n)*'
    failure: CompileFailure = {"exit": 1, "log": re.sub(own_frame, "", text)}
    return {**failure, **notes.described(error)}


def step_of(launch: Launch | None, name: str) -> dict[str, Any] | None:
    """Return what `capture` needs in order to write a script for the compile, if the host has asked for that."""
    if _settings["variables"] is None:
        return None
    from ..capture import describe
    from ..capture.describe import inductor

    try:
        launch = launch or (inductor.as_launch(*_thread.inductor) if _thread.inductor else None)
        if launch is None:
            return {"name": name, "refusal": "it was given to triton.compile, and not launched"}
        return {"name": name, "launch": describe.describe(launch, _settings["variables"]).record}
    except describe.CannotStandAlone as refusal:
        return {"name": name, "refusal": str(refusal)}


def shared_of(kernel: Any) -> int | None:
    with contextlib.suppress(AttributeError):
        return int(kernel.metadata.shared)
    return getattr(kernel, "shared", None)  # Triton 2
