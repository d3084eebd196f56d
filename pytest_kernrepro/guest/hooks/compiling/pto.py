"""Sends each call of a PyPTO kernel through its compiler, in the simulation mode that needs no CANN."""

from __future__ import annotations

import functools
import importlib
import os
import shutil
from typing import Any

from ...case import giveup, notes
from ...case.patch import wrap
from ...wire import CompileTarget
from . import compile_state
from .unknowns import guesses, torch_values
from .unknowns.values import plain


def adapt(target: CompileTarget, pypto: Any) -> None:
    kernel = importlib.import_module("pypto.frontend.parser.entry").JitCallableWrapper
    wrap(kernel, "_set_run_mode", functools.partial(_simulate, pypto))
    wrap(kernel, "__call__", functools.partial(_call, target))
    wrap(kernel, "compile", _compile)
    kernel._run_with_cpu = lambda *args: None  # a model of the kernel's timing, which computes no value
    pypto.set_pass_default_config(pypto.PassConfigKey.KEY_DUMP_GRAPH, True)
    if not os.path.lexists("output"):
        os.symlink(notes.ir_folder(), "output")  # where PyPTO writes its graphs


def _simulate(pypto: Any, set_run_mode: Any, kernel: Any) -> None:
    set_run_mode(kernel)
    kernel._runtime_options = {**kernel._runtime_options, "run_mode": pypto.RunMode.SIM.value}


def _call(target: CompileTarget, call: Any, kernel: Any, /, *args: Any, **kwargs: Any) -> None:
    if "pypto" not in target["adapters"]:
        giveup.cannot_run(f"without CANN, PyPTO cannot compile for {target['label']}: use a stack of the 910B series")
    if not shutil.which("g++"):
        giveup.raise_error("PyPTO builds each kernel's control flow with g++, which is not on PATH")
    call(kernel, *plain(args), **plain(kwargs))
    torch_values.written(torch_values.tensors_in(args))


def _compile(compile_: Any, *args: Any, **kwargs: Any) -> None:
    with compile_state.compiling():
        compile_(*args, **kwargs)
    compile_state.count_kernel()
    guesses.launched()
