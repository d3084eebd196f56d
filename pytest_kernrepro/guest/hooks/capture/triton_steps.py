"""Follows Triton's launches, and Inductor's, as steps.

A launch that hits a cache costs only a count. It is described when it starts a compile or raises, and always when it
is interpreted or synchronised.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from typing import Any, Callable

from ... import wire
from ...case import imports, launches, records
from ...case.launches import Launch
from ...case.patch import wrap
from . import outcomes

#: The modules and classes whose `make_ir` starts a compile. Triton skips that call when its cache has the kernel.
_SOURCES = {"triton.compiler.compiler": "ASTSource", "triton.experimental.gluon._runtime": "GluonASTSource"}

_settings: wire.CaptureSettings
#: For each launch that has started a compile, what removes the record that was written ahead.
_compiling: dict[Launch, contextlib.ExitStack] = {}


def install(settings: wire.CaptureSettings) -> None:
    global _settings
    _settings = settings
    launches.subscribe(launches.RECORD, _follow)
    imports.after("triton", _check_fit)
    for module, name in _SOURCES.items():
        imports.after(module, functools.partial(_watch_compiles, name))
    imports.after("torch._inductor.runtime.triton_heuristics", _watch_inductor)


def _check_fit(triton: Any) -> None:
    for module, owner, name in (("runtime.jit", "JITFunction", "run"), ("compiler.compiler", "ASTSource", "make_ir")):
        if not hasattr(getattr(sys.modules.get(f"triton.{module}"), owner, None), name):
            outcomes.does_not_fit("triton", f"{owner}.{name}")


def _follow(launch: Launch, carry_on: Callable[[], Any]) -> Any:
    if launch.interpreted or _settings["synchronise"]:
        return _run_written_ahead(launch, carry_on)
    outcomes.step_begins()
    try:
        result = carry_on()
    except BaseException as error:
        if isinstance(error, Exception):
            outcomes.raised(error, _step(launch))
        if launch in _compiling:
            _compiling.pop(launch).__exit__(*sys.exc_info())
        raise
    if _compiling and launch in _compiling:
        _compiling.pop(launch).close()
    return result


def _watch_compiles(name: str, module: Any) -> None:
    wrap(getattr(module, name, None), "make_ir", _start_compile, optional=True)


def _start_compile(make_ir: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Write the launch ahead. It is found among the callers, so that a launch need not say that it is running."""
    frame: Any = sys._getframe()
    while frame and frame.f_code not in (_follow.__code__, _run_written_ahead.__code__):
        frame = frame.f_back
    launch = frame.f_locals["launch"] if frame and frame.f_code is _follow.__code__ else None
    if launch and launch not in _compiling:
        _compiling[launch] = contextlib.ExitStack()
        _compiling[launch].enter_context(records.ahead(launch.name, _step(launch)))
    return make_ir(*args, **kwargs)


def _run_written_ahead(launch: Launch, carry_on: Callable[[], Any]) -> Any:
    """Run a launch to its end with its record on disk, so that a fault or a hang in it is known to be its own."""
    wait = _waiting_for_device(launch) if _settings["synchronise"] else None
    if wait:
        wait()  # What fails here was started earlier, by something that is no Triton kernel.
    outcomes.step_begins()
    step = _step(launch, with_data=bool(wait))
    with records.ahead(launch.name, step):
        try:
            result = carry_on()
            if wait:
                with records.ahead(launch.name, {**step, "on_device": not launch.interpreted}):
                    wait()
        except Exception as error:
            outcomes.raised(error, step)
            raise
    return result


def _waiting_for_device(launch: Launch) -> Callable[[], object] | None:
    """Return a function that waits for the launch's device, or None while a graph is captured, which forbids that."""
    torch = sys.modules.get("torch")
    bases = (getattr(value, "base", value) for value in launch.given().values())
    kinds = {value.device.type for value in bases if torch and isinstance(value, torch.Tensor)} - {"cpu", "meta"}
    module = getattr(torch, min(kinds), None) if kinds and not launch.kwargs.get("warmup") else None
    if getattr(module, "is_current_stream_capturing", bool)():
        return None
    return getattr(module, "synchronize", bool)


def _step(launch: Launch, *, with_data: bool = False) -> dict[str, Any]:
    from . import data, describe

    try:
        described = describe.describe(launch, _settings["variables"])
    except describe.WrongCall as refusal:
        return {"name": launch.name, "refusal": str(refusal), "call_raises": type(refusal.__cause__).__name__}
    except describe.CannotStandAlone as refusal:
        return {"name": launch.name, "refusal": str(refusal)}
    step: dict[str, Any] = {"name": launch.name, "launch": described.record}
    if with_data and _settings["data"] != "none" and _settings["kernel"] in ("", launch.name):
        try:
            step["data"] = f"launch-{outcomes.failures_so_far()}"
            data.save(described, os.path.join(records.folder(), step["data"]), _settings["data"])
        except (data.NotSaved, OSError) as error:
            step["unsaved"] = str(error)
    return step


def _watch_inductor(heuristics: Any) -> None:
    """Follow Inductor's kernels, which it compiles and launches by itself."""
    tuner = getattr(heuristics, "CachingAutotuner", None)
    if not hasattr(tuner, "_precompile_config"):
        outcomes.does_not_fit("torch", "CachingAutotuner._precompile_config")
    wrap(tuner, "_precompile_config", _inductor_compiles, optional=True)
    wrap(tuner, "run", _inductor_runs, optional=True)
    if _settings["synchronise"]:
        wrap(tuner, "bench", _inductor_times, optional=True)


def _inductor_compiles(compile_: Any, tuner: Any, config: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _inductor_step(tuner, config, None, lambda: compile_(tuner, config, *args, **kwargs))


def _inductor_runs(run: Any, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not (_settings["synchronise"] and getattr(tuner, "launchers", None)):
        records.pulse[0] += 1
        return run(tuner, *args, **kwargs)
    return _inductor_step(tuner, tuner.launchers[0].config, args, lambda: run(tuner, *args, **kwargs))


def _inductor_times(bench: Any, tuner: Any, launcher: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _inductor_step(tuner, launcher.config, args, lambda: bench(tuner, launcher, *args, **kwargs))


def _inductor_step(tuner: Any, config: Any, args: Any, carry_on: Callable[[], Any]) -> Any:
    from .describe import CannotStandAlone, inductor

    try:
        launch = inductor.as_launch(tuner, config, args)
    except CannotStandAlone as refusal:
        records.add({"kind": "misfit", "text": f"a kernel of Inductor's could not be read: {refusal}"})
        launch = None
    return _run_written_ahead(launch, carry_on) if launch else carry_on()
