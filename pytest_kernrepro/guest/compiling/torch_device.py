"""Makes `torch.cuda` answer for the target. `redirect` has already sent the script's tensors to the processor."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Callable

from .. import imports, redirect
from . import ledger
from .target import MAX_THREADS, MEMORY, PROCESSORS, Target
from .unknown import doubt


def adapt(target: Target, torch: Any) -> None:
    torch.compile = lambda model=None, **options: torch.compile if model is None else _refuse_inductor
    imports.after("torch._inductor.compile_fx", lambda module: setattr(module, "compile_fx", _refuse_inductor))
    if target.vendor == "ascend":
        return
    for name, answer in _answers(target).items():
        for cuda in (redirect._torch_cuda(), torch.cuda):  # the script's, and that of the libraries it calls
            setattr(cuda, name, _always(answer))
    # Scripts tell the vendors apart by which of these is set.
    if target.vendor == "amd":
        torch.version.hip, torch.version.cuda = torch.version.hip or "7.0", None
    else:
        torch.version.hip, torch.version.cuda = None, torch.version.cuda or "12.8"


def _always(answer: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: answer


def _answers(target: Target) -> dict[str, Any]:
    name = f"{target.vendor.upper()} {target.name} (compile only)"
    major, minor = target.capability
    properties = SimpleNamespace(
        name=name,
        major=major,
        minor=minor,
        gcnArchName=target.arch,
        warp_size=target.warp_size,
        total_memory=MEMORY,
        multi_processor_count=PROCESSORS,
        max_threads_per_block=MAX_THREADS,
        max_threads_per_multi_processor=2048,
        regs_per_multiprocessor=65536,
        shared_memory_per_block_optin=target.shared_memory,
    )
    return {
        "get_device_name": name,
        "get_device_capability": (major, minor),
        "get_device_properties": properties,
        "is_bf16_supported": major >= 8,
        "mem_get_info": (MEMORY, MEMORY),
        "synchronize": None,
        **dict.fromkeys(["memory_allocated", "max_memory_allocated", "memory_reserved"], doubt(0)),
    }


def _refuse_inductor(*args: Any, **kwargs: Any) -> None:
    ledger.cannot_run("torch.compile needs the device: here it would compile for the processor")
