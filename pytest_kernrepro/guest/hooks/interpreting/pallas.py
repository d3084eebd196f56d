"""Sends Pallas kernels to JAX's interpreter, which is the only way that a processor can run them."""

from __future__ import annotations

from typing import Any

from ...case.patch import wrap


def adapt(module: Any) -> None:
    wrap(module, "pallas_call", _interpreted)


def _interpreted(pallas_call: Any, /, *args: Any, **kwargs: Any) -> Any:
    return pallas_call(*args, **{**kwargs, "interpret": kwargs.get("interpret") or True})
