"""Keeps `torch.compile` writing code for the processor, on a stack that runs kernels there."""

from __future__ import annotations

import sys
from typing import Any

from ...case import giveup, imports
from ...case.patch import wrap
from . import tensors
from .placement import kind_among, tensors_in


def adapt() -> None:
    imports.after("torch._inductor.async_compile", lambda module: wrap(module.AsyncCompile, "triton", _refuse))
    imports.after("torch._dynamo.output_graph", lambda module: wrap(module.OutputGraph, "call_user_compiler", _placing))
    imports.after("torch._dynamo.variables.tensor", lambda module: wrap(module.TensorVariable, "var_getattr", _read))


def _refuse(*args: Any, **kwargs: Any) -> None:
    giveup.cannot_run(
        "this is Triton code that Inductor (torch.compile) wrote for a device: run it on a device or a compile stack"
    )


def _placing(compile_graph: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Mark the results of compiled code when it returns, since it allocates them in C++."""
    compiled = compile_graph(*args, **kwargs)

    def run(*inputs: Any) -> Any:
        given = tensors_in(inputs)
        result = compiled(*inputs)
        tensors.place_results(result, given, kind_among(given))
        return result

    vars(run).update(getattr(compiled, "__dict__", {}))
    return run


def _read(read: Any, variable: Any, tracer: Any, name: str) -> Any:
    """Answer `x.is_cuda` for the function's inputs as a whole, since traced tensors carry no mark."""
    if name.startswith("is_") and name[len("is_") :] in tensors.kinds:
        inputs = [argument.example for argument in tracer.output.graphargs]
        return sys.modules["torch._dynamo.variables"].ConstantVariable.create(f"is_{kind_among(inputs)}" == name)
    return read(variable, tracer, name)
