"""Watches Triton's compiler at work, and keeps its autotuner from hiding a failure."""

from __future__ import annotations

import functools
import importlib
import math
import re
import sys
from typing import Any, Callable

from ...case import giveup, imports, launches
from ...case.launches import Launch
from ...case.patch import wrap
from ...wire import CompileTarget
from ..device.triton_driver import replace_benchmarks
from . import compile_state, loader, triton_ahead, triton_driver
from .triton_releases import Release, release_of
from .unknowns import guesses
from .unknowns.values import Unknown, leaves, plain

#: ptxas says that a configuration asks for more than the device has, as `OutOfResources` does.
_TOO_BIG = re.compile(r"Insufficient registers|uses too much (shared|local|parameter)")
#: Each is given the name, the text and the metadata so far of every stage but the last, as soon as that has ended.
stage_watchers: list[Callable[[str, str, Any], None]] = []


def activate_early(target: CompileTarget, module: Any) -> None:
    """Activate the stand-in while Triton is still being imported, since a fork may ask its driver by then."""
    if hasattr(type(module.driver), "set_active"):  # Triton 2 would start its own driver to answer
        release = release_of(sys.modules["triton"])
        release.activate(triton_driver.Driver(target, release))


def adapt(target: CompileTarget, triton: Any) -> None:
    release = release_of(triton)
    compiler = importlib.import_module("triton.compiler.compiler")
    autotuner = importlib.import_module("triton.runtime.autotuner")
    driver = triton_driver.Driver(target, release)
    release.activate(driver)
    if target["triton_driver"]:  # a script that makes the vendor's driver gets ours
        module, _, name = target["triton_driver"].partition(":")
        imports.after(module, lambda module: setattr(getattr(module, name), "__new__", lambda *args: driver))
    for backend in release.compilers():
        release.adapt_backend(target, backend)
        wrap(backend, "add_stages", functools.partial(_add_stages, release, target))
    wrap(compiler.ASTSource, "make_ir", _make_ir)
    launches.subscribe(launches.RUN, functools.partial(_compile_launch, release))
    wrap(autotuner.Autotuner, "_bench", _bench)
    triton_ahead.install(compiler, autotuner.Autotuner, target["memory"])
    if target["configs"] == "first":
        for beginning in ("run", "prune_configs"):  # A library's own autotuner often replaces one of the two.
            wrap(autotuner.Autotuner, beginning, _tune_first_only)
        triton_ahead.enabled = False
    imports.after("triton.runtime.interpreter", lambda m: wrap(m.GridExecutor, "__call__", _refuse_interpreter))
    for figure in ("n_regs", "n_spills"):  # Triton sets these as it loads a kernel, and no device has loaded it
        read = functools.partial(triton_driver.figure, target, figure)
        setattr(compiler.CompiledKernel, figure, property(read, lambda kernel, value: None))
    replace_benchmarks(triton_driver.call_once)


def is_too_big(error: Exception) -> bool:
    return bool(_TOO_BIG.search(str(error)))


def _refuse_interpreter(*args: Any, **kwargs: Any) -> None:
    giveup.cannot_run("the script asks for Triton's interpreter, which never reaches the compiler")


def _compile_launch(release: Release, launch: Launch, carry_on: Callable[[], Any]) -> Any:
    guesses.launched()
    given = launch.given()
    for parameter in getattr(launch.kernel, "params", ()):
        if isinstance(given.get(parameter.name), Unknown) and parameter.is_constexpr:
            giveup.raise_error(
                f"the script needs values that no kernel computed: they decide the constexpr {parameter.name}"
            )
    launch.args, launch.kwargs = plain(launch.args), plain(launch.kwargs)
    try:
        return carry_on()
    except Exception as error:
        is_compilers = error in compile_state.failures or type(error).__module__.startswith("triton.")
        if not (release.known or is_compilers):
            compile_state.note_unknown_internals(release.triton, error)
        raise


def _make_ir(make_ir: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return make_ir(*args, **kwargs)
    except Exception as error:
        compile_state.rejections.append(error)
        raise


def _bench(bench: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Time a configuration, which is dropped only for its size or by the kernel's own `static_assert`."""
    with compile_state.tuning_trial():
        return plain(bench(*args, **kwargs))


def _tune_first_only(begin: Any, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Try configurations only until one fits the device. The others get its time, and so lose the tie to it."""
    times: list[Any] = []

    def bench_until_one_fits(bench: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not times or math.inf in leaves(times[-1]):
            times.append(bench(*args, **kwargs))
        return times[-1]

    vars(tuner).pop("_bench", None)
    wrap(tuner, "_bench", bench_until_one_fits)
    return begin(tuner, *args, **kwargs)


def _add_stages(release: Release, target: CompileTarget, add_stages: Any, /, *args: Any, **kwargs: Any) -> None:
    ours = {"backend": target["target"], "arch": target["target_fields"]["arch"]}
    for name, value in ours.items():
        theirs = getattr(getattr(args[0], "target", None), name, value)
        if str(theirs) != str(value):  # the result would be filed under the stack's
            giveup.cannot_run(f"the script compiles for its own target, {theirs}, and this stack's is {target['arch']}")
    add_stages(*args, **kwargs)
    stages = args[1]
    release.replace_sdk_stages(target, stages)
    loader.add_to(stages, target)
    triton_ahead.share_stages(args[0], stages)
    pipeline = _Pipeline(list(stages)[-1])
    for name, stage in stages.items():
        stages[name] = functools.partial(pipeline.run, name, stage)


class _Pipeline:
    """Runs one kernel's stages, and writes each result down before the next stage can abort."""

    def __init__(self, last: str) -> None:
        self._last = last
        self._kernel: compile_state.KernelIR | None = None
        self._ttir = ""

    def run(self, name: str, stage: Any, module: Any, metadata: Any) -> Any:
        if self._kernel is None:
            source = str(module)
            self._kernel = compile_state.KernelIR((re.findall(r"func public @(\w+)", source) or ["kernel"])[0])
            self._kernel.keep("source", source)
        with compile_state.compiling(is_too_big):
            result = stage(module, metadata)
        if name == self._last:
            if isinstance(result, bytes):  # otherwise every tensor of a launch counts as written
                triton_driver.sources[result] = self._ttir
            compile_state.count_kernel()
            guesses.launched()
        else:
            text = str(result)
            self._kernel.keep(name, text)
            self._ttir = text if name == "ttir" else self._ttir
            for watcher in stage_watchers:
                watcher(name, text, metadata)
        return result
