"""Runs programs on a stack for `fidelity.py`, and writes down the first IR of each distinct launch."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import re
import runpy
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any
from unittest import mock

from pytest_kernrepro.guest.case import imports, launches
from pytest_kernrepro.guest.case.patch import wrap
from pytest_kernrepro.guest.hooks.capture.describe import CannotStandAlone, describe, inductor

#: Locations, the place that an assertion names, and the module in the name of a function that is not inlined.
PLACES = re.compile(r'(?m)^#loc.*\n| loc\(.*?\)+(?=[,) ]|$)|, "[^"]*\.py", "\w+", \d+|(?<=@)"?[\w.<>]+\.(?=\w)')


class Compiled(BaseException):
    """Ends a compile after its first stage."""


class Observer:
    def __init__(self, task: dict[str, Any]) -> None:
        self.task, self.program, self.ir = task, "", ""
        self.seen: set[str] = set()
        self.stops = True
        self.of_inductor: dict[tuple[str, str], str] = {}

    def write(self, **fields: Any) -> None:
        with open(self.task["out"], "a") as file:
            print(json.dumps({"program": self.program, **fields}), file=file)

    def add_stages(self, add_stages: Any, backend: Any, stages: Any, options: Any, *more: Any) -> None:
        add_stages(backend, stages, options, *more)
        name, stage = next(iter(stages.items()))

        def first_stage(*args: Any) -> Any:
            module = stage(*args)
            text = module.str_nodebug() if hasattr(module, "str_nodebug") else str(module)
            self.ir = PLACES.sub("", text) + "\n".join(f"{key} = {value}" for key, value in vars(options).items())
            if self.stops:
                raise Compiled
            return module

        stages[name] = first_stage

    def launch(self, launch: launches.Launch, carry_on: Callable[[], Any]) -> Any:
        fields = self.described(lambda: launch) if self.task["is_job"] else {}
        identity = json.dumps([launch.name, fields.get("record") or fields or self.program])
        if identity not in self.seen:
            self.seen.add(identity)
            try:
                with contextlib.suppress(Compiled):
                    carry_on()
            except Exception as error:
                while error.__cause__:
                    error = error.__cause__  # type: ignore[assignment]
                self.ir = f"rejected: {type(error).__name__}: {getattr(error, 'error_message', error)}"
            self.write(kernel=launch.name, ir=self.ir, **fields)
        return mock.MagicMock()  # a library may keep the compiled kernel, and launch it by itself

    def watch_inductor(self, module: Any) -> None:
        """Inductor needs whole kernels. Each configuration counts once as it is compiled, and once if it is run."""

        def precompile(original: Any, tuner: Any, config: Any) -> Any:
            fields, self.stops = self.described(lambda: inductor.as_launch(tuner, config)), False
            compiled = original(tuner, config)
            self.stops, self.of_inductor[tuner.fn.src, str(config)] = True, self.ir
            self.write(kernel=tuner.fn.__name__, ir=self.ir, **fields)
            return compiled

        def run(original: Any, tuner: Any, *args: Any, **kwargs: Any) -> None:
            original(tuner, *args, **kwargs)
            config = tuner.launchers[0].config
            if ir := self.of_inductor.pop((tuner.fn.src, str(config)), ""):
                fields = self.described(lambda: inductor.as_launch(tuner, config, args))
                self.write(kernel=tuner.fn.__name__, ir=ir, **fields)

        wrap(module.CachingAutotuner, "_precompile_config", precompile)
        wrap(module.CachingAutotuner, "run", run)

    def described(self, launch: Callable[[], launches.Launch]) -> dict[str, Any]:
        began = time.perf_counter()
        try:
            return {"record": describe(launch(), self.task["switches"]).record, "seconds": time.perf_counter() - began}
        except CannotStandAlone as refusal:
            return {"refused": str(refusal)}

    def run(self, program: str) -> None:
        self.program, environment = program, dict(os.environ)
        sys.path.insert(0, os.path.dirname(program))
        try:
            runpy.run_path(program, run_name="__main__")
        except Exception:
            self.write(ended=traceback.format_exc())
        os.environ.clear()
        os.environ.update(environment)


def backends() -> list[Any]:
    try:
        return [each.compiler for each in importlib.import_module("triton.backends").backends.values()]
    except ImportError:  # Triton 2
        return [importlib.import_module("triton.compiler.backends.cuda").CUDABackend]


def try_once(bench: Any, tuner: Any, *args: Any, **kwargs: Any) -> Any:
    """Launch an autotuner's configuration once, in place of timing it."""

    def call_once(function: Any, *args: Any, **kwargs: Any) -> list[float]:
        function()
        return [1.0] * 3

    tuner.do_bench = call_once
    return bench(tuner, *args, **kwargs)


def main() -> None:
    with open(os.environ["FIDELITY_TASK"]) as file:
        observer = Observer(json.load(file))
    for backend in backends():
        wrap(backend, "add_stages", observer.add_stages)
    wrap(importlib.import_module("triton.runtime.autotuner").Autotuner, "_bench", try_once)
    launches.subscribe(launches.RECORD, observer.launch)
    os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1", TORCHINDUCTOR_FORCE_DISABLE_CACHES="1")
    os.environ.update(TRITON_ALWAYS_COMPILE="1")
    imports.after("torch._inductor.runtime.triton_heuristics", observer.watch_inductor)
    for program in observer.task["programs"]:
        observer.run(program)
    os._exit(0)  # the failures that were swallowed here are no verdict, and must not make the case run again


if __name__ == "__main__":
    main()
