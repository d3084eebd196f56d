"""What compile mode changes in torch, beyond the device that is presented there."""

from __future__ import annotations

from typing import Any

from ...case import giveup, imports
from ..device import api
from .target import CompileTarget
from .unknown import mark_unknown


def adapt(target: CompileTarget, torch: Any) -> None:
    torch.compile = lambda model=None, **options: torch.compile if model is None else _refuse_inductor
    imports.after("torch._inductor.compile_fx", lambda module: setattr(module, "compile_fx", _refuse_inductor))
    api.unmeasured = mark_unknown


def _refuse_inductor(*args: Any, **kwargs: Any) -> None:
    giveup.cannot_run("torch.compile needs the device: here it would compile for the processor")
