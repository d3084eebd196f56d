"""Types the record of a JAX computation, from which the host writes a script. It travels as JSON."""

from __future__ import annotations

from typing import Any, TypedDict


class ComputationRecord(TypedDict):
    module: str  # StableHLO, with no source locations
    inputs: list[str]  # their types, such as "tensor<3x4xf32>"
    runs: bool  # else it was only being compiled
    on_processor: bool  # it was for the processor, though JAX's default is another device
    replicas: int
    partitions: int
    options: dict[str, Any]  # the `compiler_options` of `jax.jit`
    config: dict[str, Any]  # the values in `jax.config` that reach the compiler, and are not at their defaults
    flags: list[str]  # those of XLA_FLAGS that name no file


def input_name(index: int) -> str:
    """Return the name that StableHLO gives an input, which is also that of its data file."""
    return f"arg{index}"
