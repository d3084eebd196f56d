"""Holds everything that depends on which release of Triton this is."""

from __future__ import annotations

import importlib
import os
import re
import sys
import types
from typing import Any

from ...case import giveup, notes
from ...wire import CompileTarget

_OLDEST, _NEWEST = (2, 3), (3, 9)


class Release:
    """Adapts Triton 3."""

    def __init__(self, triton: Any) -> None:
        self.triton = triton
        self.number = tuple(int(part) for part in re.findall(r"\d+", triton.__version__)[:2])
        self.known = _OLDEST <= self.number <= _NEWEST

    def compilers(self) -> list[Any]:
        return [backend.compiler for backend in importlib.import_module("triton.backends").backends.values()]

    def activate(self, driver: Any) -> None:
        sys.modules["triton.runtime.driver"].driver.set_active(driver)

    def own_driver(self, target: CompileTarget) -> Any:
        """Return the class of the driver that the stand-in replaces, or None if the backend is not installed."""
        return getattr(importlib.import_module("triton.backends").backends.get(target["backend"]), "driver", None)

    def adapt_backend(self, target: CompileTarget, backend: Any) -> None:
        """Answer what a backend asks of the device as it is created."""
        names = getattr(backend.__init__, "__globals__", {})
        if "arch_parser" in target["adapters"] and "compile_module_from_src" in names:
            parser = types.SimpleNamespace(parse_device_arch=lambda number: target["arch"])
            names["compile_module_from_src"] = lambda *args, **kwargs: parser

    def describe(self, target: CompileTarget) -> Any:
        """Return the target as a driver reports it."""
        if not self.own_driver(target):
            _skip_for_want_of_backend(target)
        if "external_lld" in target["adapters"] and self.number < (3, 5) and not os.environ.get("TRITON_HIP_LLD_PATH"):
            giveup.raise_error(
                "before 3.5, Triton needs a linker for this target: set TRITON_HIP_LLD_PATH to an ld.lld"
            )
        module, _, name = target["target_class"].partition(":")
        try:
            return getattr(importlib.import_module(module), name)(backend=target["target"], **target["target_fields"])
        except (AttributeError, ImportError, TypeError) as error:
            giveup.raise_error(f"this Triton's target is not as {target['vendor']}'s `compile` describes it: {error}")

    def loaded(self, function: Any, target: CompileTarget) -> tuple[Any, ...]:
        """Return what `load_binary` does: module, function, registers, spills and, from 3.4, the most threads."""
        most_threads = target["card"]["properties"].get("max_threads_per_block", 1 << 30)  # if unknown, no limit
        has_limit = self.number >= (3, 4) or "thread_limit" in target["adapters"]
        return (0, function, 0, 0, most_threads)[: 5 if has_limit else 4]

    def replace_sdk_stages(self, target: CompileTarget, stages: dict[str, Any]) -> None:
        if "stop_at_linalg" in target["adapters"]:
            stages["npubin"] = _stop_at_linalg


class _Release2(Release):
    """Adapts Triton 2.3, which has one backend and links each kernel's launcher against libcuda as it compiles."""

    def compilers(self) -> list[Any]:
        return [importlib.import_module("triton.compiler.backends.cuda").CUDABackend]

    def own_driver(self, target: CompileTarget) -> Any:
        return None

    def activate(self, driver: Any) -> None:
        driver.binary_ext = "cubin"
        driver.assemble_tensormap_to_arg = lambda tensormaps, args: args
        self.triton.runtime.driver._obj = driver
        # The launcher is loaded by its path, so a Python file will do.
        stub = os.path.join(os.path.dirname(notes.ir_folder()), "launcher.py")
        with open(stub, "w") as file:
            file.write("from triton.runtime import driver\nlaunch = driver.launcher_cls()\n")
        self.compilers()[0].make_launcher_stub = lambda *args: stub

    def describe(self, target: CompileTarget) -> Any:
        if target["target"] != "cuda":
            _skip_for_want_of_backend(target)
        return "cuda", int(target["arch"])


def release_of(triton: Any) -> Release:
    return (_Release2 if triton.__version__.startswith("2.") else Release)(triton)


def _skip_for_want_of_backend(target: CompileTarget) -> None:
    giveup.cannot_run(f"this stack's Triton has no backend for {target['vendor']}")


def _stop_at_linalg(linalg: Any, metadata: dict[str, Any]) -> bytes:
    """Return the last stage's input in place of the binary, which only CANN's compiler could make."""
    if not isinstance(linalg, str):
        giveup.cannot_run("this kernel goes from Triton IR straight to CANN's compiler, which compile mode lacks")
    name = re.findall(r"func\.func\s+@(\w+)", linalg)[0]
    mix_mode = re.findall(r'mix_mode\s*=\s*"(\w+)"', linalg)[0]
    metadata.update(name=f"{name} {mix_mode}", kernel_name=name, mix_mode=mix_mode, shared=1, tensor_kinds=[])
    return linalg.encode()
