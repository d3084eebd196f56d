"""Loads in a warm parent what JAX would load in every case. XLA's plugin and the device are left to the case."""

from __future__ import annotations

import contextlib
import importlib
import pkgutil
import re


def load() -> None:
    with contextlib.suppress(ImportError):
        importlib.import_module("jaxlib.mlir.dialects.mhlo")
    try:
        namespace = importlib.import_module("jax_plugins")
    except ImportError:
        return
    names = [found.name for found in pkgutil.iter_modules(namespace.__path__)]
    if len(names) == 1 and re.fullmatch(r"xla_cuda\d+", names[0]):  # among several, JAX chooses the order
        # The plugin's first step. It only maps cuBLAS and its like, and does nothing the second time.
        first_step = getattr(importlib.import_module(f"jax_plugins.{names[0]}"), "_load_nvidia_libraries", None)
        if first_step:
            first_step()
