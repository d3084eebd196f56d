"""The hook behind `mode: interpret`. It gives kernels written for a GPU what an interpreter lacks.

It fills gaps and mends nothing. The interpreter is the stack's build, so its wrong values and crashes are verdicts.
"""

from __future__ import annotations

import functools
from typing import Any

from ...case import imports
from ...case.patch import wrap
from ...wire import CardSettings
from ..device.card import Card
from . import aliases, libdevice, scalars, triton_hooks


def install(settings: CardSettings) -> None:
    imports.after("triton", functools.partial(_adapt_triton, Card(settings)))
    imports.after("jax._src.pallas.pallas_call", lambda module: wrap(module, "pallas_call", _interpret_pallas))


def _interpret_pallas(pallas_call: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Send a Pallas kernel to JAX's interpreter, which is the only way that a processor can run it."""
    return pallas_call(*args, **{**kwargs, "interpret": kwargs.get("interpret") or True})


def _adapt_triton(card: Card, triton: Any) -> None:
    """Adapt Triton once all of it is loaded: some releases load the interpreter half-way through their import."""
    triton_hooks.adapt(card, triton)
    for adapt in (aliases.adapt, scalars.adapt, libdevice.adapt_interpreter):
        imports.after("triton.runtime.interpreter", adapt)
    imports.after("triton.language.extra.libdevice", libdevice.fill_stubs)
