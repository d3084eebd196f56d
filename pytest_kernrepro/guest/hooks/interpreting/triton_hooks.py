"""Gives Triton's interpreter a driver, an autotuner and a benchmark, and names what it cannot do."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import inspect
import math
import time
import traceback
from typing import Any, Callable, Iterator

from ...case import giveup, imports, launches
from ...case.launches import Launch
from ...case.patch import wrap
from ..device import triton_driver
from ..device.card import Card

_COMPILE_STACK = "run it on a compile stack or a device"


def adapt(card: Card, triton: Any) -> None:
    def describe_target() -> Any:
        kind = importlib.import_module("triton.backends.compiler").GPUTarget
        return kind("cuda", int("{}{}".format(*card.capability)), card.properties["warp_size"])

    drivers = triton.runtime.driver
    if hasattr(type(drivers), "set_active"):  # Triton 2 has none, and asking its proxy would look for a device
        drivers.set_active(triton_driver.Driver(card, describe_target, _time_once))
    triton_driver.replace_benchmarks(_time_once)
    tuner = importlib.import_module("triton.runtime.autotuner").Autotuner
    wrap(tuner, "run", _tune)
    launches.subscribe(
        launches.RUN, functools.partial(_interpret, {*vars(triton.Config({})), *_launch_options(triton)})
    )
    imports.after("triton.runtime.interpreter", _allow_dot_precisions)
    imports.after("triton.runtime.interpreter", _allow_load_hints)
    imports.after("triton.compiler.compiler", lambda module: wrap(module.ASTSource, "__init__", _refuse_interpreted))


def _launch_options(triton: Any) -> Iterator[str]:
    """Yield the options of each installed backend, which a script may pass whenever it finds that backend."""
    for backend in getattr(getattr(triton, "backends", None), "backends", {}).values():
        parse = getattr(getattr(backend, "compiler", None), "parse_options", None)
        for name, value in getattr(parse, "__globals__", {}).items():
            yield from getattr(value, "__dataclass_fields__", ()) if name.endswith("Options") else ()


def _allow_dot_precisions(interpreter: Any) -> None:
    """Let kernels name a GPU's precisions, since the interpreter multiplies in full precision anyway."""
    builder = getattr(interpreter, "interpreter_builder", None)
    if builder and hasattr(getattr(interpreter._ir, "INPUT_PRECISION", None), "BF16x3"):
        allowed = (*builder.options.allowed_dot_input_precisions, "bf16x3", "bf16x6")
        builder.options = dataclasses.replace(builder.options, allowed_dot_input_precisions=allowed)


def _allow_load_hints(interpreter: Any) -> None:
    """Drop the hints for a pipeliner that a fork's `tl.load` passes on, and that its interpreter does not take."""
    builder = getattr(interpreter, "InterpreterBuilder", None)
    for name in ("create_load", "create_masked_load", "create_tensor_pointer_load"):
        wrap(builder, name, _without_extra_arguments, optional=True)


def _without_extra_arguments(load: Any, /, *args: Any, **kwargs: Any) -> Any:
    code = load.__code__
    return load(*(args if code.co_flags & inspect.CO_VARARGS else args[: code.co_argcount]), **kwargs)


def _time_once(function: Callable[[], Any], *args: Any, **options: Any) -> Any:
    """Stand in for `do_bench`: call the function once, and return the milliseconds that this took here."""
    began = time.perf_counter()
    function()
    return triton_driver.bench_result((time.perf_counter() - began) * 1000, **options)


def _tune(run: Any, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Try each configuration that the interpreter can tell from the others, and choose the first that is accepted."""
    times: dict[str, list[float]] = {}

    def bench_once(bench: Any, /, *args: Any, config: Any, **kwargs: Any) -> list[float]:
        key = repr(config.kwargs)  # the interpreter ignores `num_warps` and the other launch options
        if key not in times:
            try:
                bench(*args, config=config, **kwargs)
                times[key] = [1.0] * 3
            except Exception as error:
                if not any(_raised_in(cause).co_name.endswith("static_assert") for cause in _causes(error)):
                    raise
                times[key] = [math.inf] * 3  # as a compiler would have it dropped
        return times[key]

    return triton_driver.tune_with(bench_once, run, tuner, *args, **kwargs)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _raised_in(error: BaseException) -> Any:
    """Return the code of the function that raised the error."""
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1].f_code


def _interpret(options: set[str], launch: Launch, carry_on: Callable[[], Any]) -> Any:
    if not launch.interpreted:
        giveup.cannot_run(f"the kernel {launch.name} bypasses Triton's interpreter: {_COMPILE_STACK}")
    for name in options.difference(getattr(launch.kernel, "arg_names", ())):
        launch.kwargs.pop(name, None)  # they mean nothing here, and older interpreters reject some
    try:
        return carry_on()
    except Exception as error:
        lacking = _lacking_feature(list(_causes(error))[-1])
        if lacking:
            giveup.cannot_run(f"Triton's interpreter cannot run {launch.name} ({lacking}): {_COMPILE_STACK}")
        raise


def _lacking_feature(error: BaseException) -> str:
    """Return the interpreter's words for a feature that it does not have, or "" for any other failure."""
    said = str(error).partition("\n")[0][:200]
    if isinstance(error, NotImplementedError) and _raised_in(error).co_filename.endswith("interpreter.py"):
        return said.replace("inline_asm", "inline assembly") or "not implemented"
    if isinstance(error, AttributeError) and said.startswith(("'InterpreterBuilder' ", "'InterpreterOptions' ")):
        return said
    return "a function needs the compiler" if "argument: '_generator'" in said else ""


def _refuse_interpreted(make_source: Any, source: Any, fn: Any, *args: Any, **kwargs: Any) -> Any:
    if type(fn).__name__ == "InterpretedFunction":
        giveup.cannot_run(f"the script compiles a kernel that this stack gives to the interpreter: {_COMPILE_STACK}")
    return make_source(source, fn, *args, **kwargs)
