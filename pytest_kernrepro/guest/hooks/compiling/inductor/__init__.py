"""Lets `torch.compile` write and compile Triton code for the presented card."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from ....case import giveup, imports
from ....wire import CompileTarget

#: For each module of torch, our module that adapts it. Most scripts need none, so they are imported late.
_ADAPTERS = {
    "torch._dynamo": ".dynamo",
    "torch._inductor.compile_fx": ".generating",
    "torch._inductor.runtime.triton_heuristics": ".output_code",
}


def adapt(target: CompileTarget, torch: Any) -> None:
    if "inductor" in target["adapters"]:
        for theirs, ours in _ADAPTERS.items():
            imports.after(theirs, functools.partial(_adapt_with, ours))
        return
    refuse = functools.partial(_refuse, target["vendor"])
    torch.compile = lambda model=None, **options: torch.compile if model is None else _refused(torch, model, refuse)
    imports.after("torch._inductor.compile_fx", lambda module: setattr(module, "compile_fx", refuse))
    imports.after("torch._inductor.async_compile", lambda module: setattr(module.AsyncCompile, "triton", refuse))


def _adapt_with(name: str, module: Any) -> None:
    try:
        importlib.import_module(name, __name__).adapt(module)
    except AttributeError as error:
        importlib.import_module(".card", __name__).misfits.append(str(error))


def _refused(torch: Any, model: Any, refuse: Any) -> Any:
    """Return what stands for a compiled model. A library may compile functions and classes that no script calls."""
    if isinstance(model, torch.nn.Module):  # The script would go on to use its methods.
        refuse()
    if not isinstance(model, type):
        return refuse
    setattr(model, "__call__", refuse)  # noqa: B010 (torch, too, compiles only this)
    return model


def _refuse(vendor: str, /, *args: Any, **kwargs: Any) -> None:
    giveup.cannot_run(f"torch.compile needs the device: a compile stack for {vendor} cannot present one to it")
