"""Readies a case for a vendor's device, and notes a fault if the case runs somewhere else."""

from __future__ import annotations

import functools
import importlib
import re
from typing import Any

from .. import wire
from ..case import imports, notes
from ..case.patch import wrap


def install(settings: wire.DeviceGuardSettings) -> None:
    if settings["extension"]:
        imports.after("torch", lambda torch: importlib.import_module(settings["extension"]))
    if settings["triton_driver"]:
        imports.after("triton", functools.partial(activate_driver, settings["triton_driver"]))
    if settings["torch_is_blind"]:
        imports.after("torch", functools.partial(_guard_torch, settings))
    imports.after("triton.runtime.interpreter", _guard_triton)
    if settings["device"] != "cpu":
        imports.after("jax._src.xla_bridge", functools.partial(_guard_jax, settings))
        imports.after("pypto.frontend.parser.entry", _guard_pypto)


def activate_driver(driver: str, triton: Any) -> Any:
    module, _, name = driver.partition(":")
    instance = getattr(importlib.import_module(module), name)()
    triton.runtime.driver.set_active(instance)
    return instance


def _check_after(owner: Any, name: str, check: Any) -> None:
    """Call `check(result, *arguments)` after each call of `owner.name`."""

    def watched(real: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = real(*args, **kwargs)
        check(result, *args)
        return result

    wrap(owner, name, watched, optional=True)


def _guard_torch(settings: wire.DeviceGuardSettings, torch: Any) -> None:
    """Note a fault if the script asks torch for a device that only JAX has, since it then goes on to use the CPU."""
    fault = f"this torch cannot use {settings['title']}'s device: install the vendor's torch"
    _check_after(getattr(torch, settings["device"], None), "is_available", lambda *_: notes.note(fault=fault))


def _guard_triton(interpreter: Any) -> None:
    fault = "TRITON_INTERPRET put Triton's kernels on the CPU: unset it, or use a stack whose mode is `interpret`"
    _check_after(getattr(interpreter, "InterpretedFunction", None), "__init__", lambda *_: notes.note(fault=fault))


def _guard_jax(settings: wire.DeviceGuardSettings, bridge: Any) -> None:
    def blame(place: str) -> None:
        notes.note(
            fault=f"JAX ran on {place}, and not on {settings['title']}: "
            "install the vendor's JAX plugin, and see that JAX_PLATFORMS is not `cpu`"
        )

    def check_all(backends: Any) -> None:
        if set(backends) <= {"cpu"}:
            blame("the CPU")

    def check_one(backend: Any, platform: Any = None) -> None:
        if backend is platform or (platform and backend.platform == "cpu"):
            return  # a client that the script has already, or the CPU asked for by name, as for a reference
        marks = [*settings["jax_marks"], backend.local_devices()[0].device_kind]
        owners = (title for title, marker in settings["markers"] if any(re.search(marker, mark) for mark in marks))
        owner = "the CPU" if backend.platform == "cpu" else next(owners, settings["title"])
        if owner != settings["title"]:
            blame(owner)

    _check_after(bridge, "backends", check_all)
    _check_after(bridge, "_get_backend_uncached", check_one)


def _guard_pypto(entry: Any) -> None:
    """Note a fault as soon as a kernel is declared for the simulator, which is before anything can fail there."""

    def check(_: None, kernel: Any) -> None:
        if kernel._runtime_options.get("run_mode") == entry.RunMode.SIM:
            notes.note(fault="PyPTO chose its simulator, and not the NPU: set ASCEND_HOME_PATH, or `run_mode` to NPU")

    _check_after(getattr(entry, "JitCallableWrapper", None), "_set_run_mode", check)
