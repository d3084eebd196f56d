"""The hook behind `mode: interpret`: what kernels written for a GPU need before an interpreter can run them.

It fills gaps and mends nothing. The interpreter is the stack's build, so its wrong values and crashes are verdicts.
"""

from __future__ import annotations

import functools
from typing import Any, Mapping

from ...case import imports
from ..device.card import Card
from . import aliases, libdevice, pallas, scalars, triton_hooks


def install(settings: Mapping[str, Any]) -> None:
    imports.after("triton", functools.partial(_adapt_triton, Card(settings)))
    imports.after("jax._src.pallas.pallas_call", pallas.adapt)


def _adapt_triton(card: Card, triton: Any) -> None:
    """This waits for the whole of Triton, because some releases load the interpreter half-way through their import."""
    triton_hooks.adapt(card, triton)
    for adapt in (aliases.adapt, scalars.adapt, libdevice.adapt_interpreter):
        imports.after("triton.runtime.interpreter", adapt)
    imports.after("triton.language.extra.libdevice", libdevice.fill_stubs)
