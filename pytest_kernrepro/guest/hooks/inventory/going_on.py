"""Lets a command on a compile stack go on while its kernels compile, and past those that fail.

A launch waits only for the kernel's Triton IR, which says what the kernel writes. An autotuner waits only for its first
configuration that fits. Code that catches one of Triton's errors waits for the outcome, and gets that error.
"""

from __future__ import annotations

import ast
import copy
import functools
import importlib
import math
import threading
from typing import Any, Callable, FrozenSet, List, Sequence, Tuple

from ... import wire
from ...case import launches
from ...case.launches import Launch
from ...case.patch import wrap
from ..compiling import triton_ahead, triton_driver
from ..compiling.unknowns import values
from . import background, variants
from .background import Task

#: Variants, each with the errors that its caller catches.
_AskedFor = List[Tuple[Task, FrozenSet[str]]]

_settings: wire.InventorySettings


class _Thread(threading.local):
    launch: Launch | None = None  # the one that is asking Triton for its kernel
    asked_for: _AskedFor | None = None  # while an autotuner's trial runs
    tuning: _Tuning | None = None


_thread = _Thread()


class _Kernel:
    """Takes the place of a compiled kernel. Whatever needs more than a launch waits for the real one."""

    def __init__(self, task: Task) -> None:
        self.task = task

    @functools.cached_property
    def real(self) -> Any:
        return _loaded(self.task, variants.caught_by_callers())

    @functools.cached_property
    def writes(self) -> Callable[[Any], None]:
        return functools.partial(triton_driver.mark_written, self.task.ttir())

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return lambda *args, **kwargs: self.writes(args)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.real, name)


def install(settings: wire.InventorySettings) -> None:
    global _settings
    _settings = settings
    triton_ahead.enabled = False
    importlib.import_module("triton.compiler.code_generator")  # Or else every worker would.
    autotuner = importlib.import_module("triton.runtime.autotuner").Autotuner
    wrap(autotuner, "prune_configs", _prune)
    wrap(autotuner, "_bench", _bench)
    launches.subscribe(launches.RUN, _launch)


def compile_kernel(compile_: Any, /, *args: Any, **kwargs: Any) -> Any:
    call = functools.partial(compile_, *args, **kwargs)
    variant = variants.of_compile(variants.key_of(call), *args, **kwargs)
    task = Task(variant, call, variants.step_of(_thread.launch, variant["name"]))
    if _thread.launch:
        return _Kernel(task)
    caught = variants.caught_by_callers()
    variants.note_use(task.key, caught)
    return _loaded(task, caught)


def _loaded(task: Task, caught: frozenset[str]) -> Any:
    """Return the real kernel from Triton's cache. For one that does not compile, raise if the caller catches that."""
    background.start([task], _settings)
    if "shared" in task.outcome() or _is_caught(task, caught):
        kernel = task.compile()
        triton_driver.sources[kernel.kernel] = task.ttir()
        return kernel
    try:
        kernel = _compile_without_body(task.compile)
    except Exception:
        raise RuntimeError(
            f"kernrepro: {task.variant['name']} does not compile, and nothing can take its place"
        ) from None
    triton_driver.sources.pop(kernel.kernel, None)  # So its launch counts as writing every tensor.
    return kernel


def _compile_without_body(compile_: Any) -> Any:
    """Compile a kernel with the same parameters that does nothing, for code that needs a binary in order to go on."""
    options = dict(compile_.keywords)
    source, *others = compile_.args or [options.pop("src")]
    tree, key = source.fn.parse(), source.fn.cache_key
    tree.body[0].body = ast.parse("pass").body
    source = copy.copy(source)
    source.fn = copy.copy(source.fn)
    source.fn.parse, source.fn.hash = lambda: tree, f"{key} without its body"
    return compile_.func(source, *others, **options)


def _launch(launch: Launch, carry_on: Callable[[], Any]) -> Any:
    kernel = _kernel_of(launch, carry_on)
    given = launch.given()
    arguments = [*launch.args, *(given.get(name) for name in launch.kernel.arg_names[len(launch.args) :])]
    if not isinstance(kernel, _Kernel):  # Triton had it from elsewhere.
        triton_driver.mark_written("", arguments)
        return kernel
    caught = variants.caught_by_callers()
    variants.note_use(kernel.task.key, caught)
    if _thread.asked_for is not None:
        _thread.asked_for.append((kernel.task, caught))
        return kernel
    background.start([kernel.task], _settings)
    if _is_caught(kernel.task, caught):
        kernel.real._init_handles()
    if not launch.kwargs.get("warmup"):
        kernel.writes(arguments)
    return kernel


def _kernel_of(launch: Launch, carry_on: Callable[[], Any]) -> Any:
    """Have Triton find or ask for the launch's kernel, as for a warm-up."""
    _thread.launch = as_called = copy.copy(launch)
    launch.kwargs = {**launch.kwargs, "warmup": True}
    try:
        return carry_on()
    except NotImplementedError:  # It is one of our own limits.
        raise
    except Exception as error:  # Triton refuses an option or an argument on this target.
        refusal = functools.partial(_raise, error)
        return _Kernel(Task(variants.of_launch(as_called), refusal, variants.step_of(as_called, launch.name)))
    finally:
        _thread.launch, launch.kwargs = None, as_called.kwargs


def _raise(error: Exception) -> None:
    raise error


def _is_caught(task: Task, caught: frozenset[str]) -> bool:
    return bool(caught) and not caught.isdisjoint(task.errors())


def _prune(prune: Any, /, *args: Any, **kwargs: Any) -> Any:
    configs = prune(*args, **kwargs)
    _thread.tuning = _Tuning(configs if isinstance(configs, (list, tuple)) else ())
    return configs


def _bench(bench: Any, /, *args: Any, config: Any, **kwargs: Any) -> Any:
    is_known = _thread.tuning and any(config is each for each in _thread.tuning.configs)
    tuning = _thread.tuning if _thread.tuning and is_known else _Tuning([config])
    return tuning.time_of(config, functools.partial(bench, *args, **kwargs))


class _Tuning:
    """Goes through all of an autotuner's trials at its first, so that their compiles can run side by side."""

    def __init__(self, configs: Sequence[Any]) -> None:
        self.configs = configs
        self._trials: dict[int, tuple[Any, _AskedFor]] = {}  # by the configuration's `id`
        self._has_best = False

    def time_of(self, config: Any, bench: Callable[..., Any]) -> Any:
        """Return a configuration's time. The first that the autotuner would not drop wins, as all later ones tie."""
        if id(config) not in self._trials:
            assert _settings["target"]
            configs = self.configs if _settings["target"]["configs"] == "all" else [config]
            trials = {id(each): _trial(bench, each) for each in configs}
            self._trials.update(trials)
            background.start([task for _, asked_for in trials.values() for task, _ in asked_for], _settings)
        time, asked_for = self._trials.pop(id(config))
        if not self._has_best and any(_is_caught(task, caught) for task, caught in asked_for):
            return values.map_leaves(lambda _: math.inf, time)
        self._has_best = True
        return time


def _trial(bench: Callable[..., Any], config: Any) -> tuple[Any, _AskedFor]:
    """Return the time that a trial gives when all goes well, and the variants that it would have compiled."""
    asked_for: _AskedFor = []
    outer, _thread.asked_for = _thread.asked_for, asked_for
    try:
        return bench(config=config), asked_for
    finally:
        _thread.asked_for = outer
