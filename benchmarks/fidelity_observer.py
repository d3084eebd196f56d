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

from pytest_kernrepro.guest.case import launches
from pytest_kernrepro.guest.case.patch import wrap
from pytest_kernrepro.guest.hooks.capture.describe import CannotStandAlone, describe

#: Locations, the place that an assertion names, and the module in the name of a function that is not inlined.
PLACES = re.compile(r'(?m)^#loc.*\n| loc\(.*?\)+(?=[,) ]|$)|, "[^"]*\.py", "\w+", \d+|(?<=@)"?[\w.<>]+\.(?=\w)')


class Compiled(BaseException):
    """Ends a compile after its first stage."""


class Observer:
    def __init__(self, task: dict[str, Any]) -> None:
        self.task, self.program, self.ir = task, "", ""
        self.seen: set[str] = set()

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
            raise Compiled

        stages[name] = first_stage

    def launch(self, launch: launches.Launch, carry_on: Callable[[], Any]) -> None:
        fields = self.described(launch) if self.task["is_job"] else {}
        identity = json.dumps(fields.get("record") or fields or self.program)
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

    def described(self, launch: launches.Launch) -> dict[str, Any]:
        began = time.perf_counter()
        try:
            return {"record": describe(launch, self.task["switches"]).record, "seconds": time.perf_counter() - began}
        except CannotStandAlone as refusal:
            return {"refused": f"{launch.name}: {refusal}"}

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
    for program in observer.task["programs"]:
        observer.run(program)
    os._exit(0)  # the failures that were swallowed here are no verdict, and must not make the case run again


if __name__ == "__main__":
    main()
