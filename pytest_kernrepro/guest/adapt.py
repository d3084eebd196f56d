"""A hook that readies a case for a vendor's device, and notes a fault if the case runs somewhere else."""

from __future__ import annotations

import functools
import importlib
import re
from typing import Any, Mapping

from . import imports, notes


def install(settings: Mapping[str, Any]) -> None:
    if settings["extension"]:
        imports.after("torch", lambda torch: importlib.import_module(settings["extension"]))
    if settings["triton_driver"]:
        imports.after("triton", functools.partial(activate, settings["triton_driver"]))
    imports.after("triton.runtime.interpreter", _guard_triton)
    if settings["device"] != "cpu":
        imports.after("jax._src.xla_bridge", functools.partial(_guard_jax, settings))
        imports.after("pypto.frontend.parser.entry", _guard_pypto)


def activate(driver: str, triton: Any) -> Any:
    module, _, name = driver.partition(":")
    instance = getattr(importlib.import_module(module), name)()
    triton.runtime.driver.set_active(instance)
    return instance


def _watch(owner: Any, name: str, check: Any) -> None:
    """Call `check(result, *arguments)` after each call of `owner.name`."""
    real = getattr(owner, name, None)
    if real is None:
        return

    @functools.wraps(real)
    def watched(*args: Any, **kwargs: Any) -> Any:
        result = real(*args, **kwargs)
        check(result, *args)
        return result

    setattr(owner, name, watched)


def _guard_triton(interpreter: Any) -> None:
    fault = "TRITON_INTERPRET put Triton's kernels on the CPU: unset it, or use a stack whose mode is `interpret`"
    _watch(getattr(interpreter, "InterpretedFunction", None), "__init__", lambda *_: notes.note(fault=fault))


def _guard_jax(settings: Mapping[str, Any], bridge: Any) -> None:
    def check(backend: Any, platform: Any = None) -> None:
        if platform is not None:  # a script may well ask for the CPU by name, for its reference
            return
        if backend.platform == "cpu":
            notes.note(
                fault=f"JAX ran on the CPU, and not on {settings['title']}: "
                "install the vendor's JAX plugin, and see that JAX_PLATFORMS is not `cpu`"
            )
            return
        marks = [*settings["jax_marks"], backend.local_devices()[0].device_kind]
        owners = (title for title, marker in settings["markers"] if any(re.search(marker, mark) for mark in marks))
        owner = next(owners, settings["title"])
        if owner != settings["title"]:
            notes.note(fault=f"JAX ran on {owner}, and not on {settings['title']}: install the vendor's JAX plugin")

    _watch(bridge, "_get_backend_uncached", check)


def _guard_pypto(entry: Any) -> None:
    pass
