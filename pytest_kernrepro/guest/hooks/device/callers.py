"""Decides who is shown the accelerator.

Scripts and libraries are. Most of torch's own code is told the truth, because it would go on to ask C++ for a device
that is not there. That also keeps `torch.compile` writing C++ for the processor.
"""

from __future__ import annotations

import sys
from typing import Any, Callable

from ...case import patch

#: The parts of torch that only pass the answer on, or that must follow the script's autocast.
_shown: tuple[str, ...] = (
    "torch.amp.", "torch.cuda.amp.", "torch.utils.checkpoint.", "torch.random.", "torch.testing._internal.",
    "torch._dynamo.variables.torch.", "torch.cuda.nvtx.",
)  # fmt: skip
#: Dynamo would take our stand-in for a stream of torch's own.
_NEVER_SHOWN = "torch._dynamo.variables.streams."
#: Those that stand between a caller and the function that it called.
_GO_BETWEENS = (
    "torch.utils._triton",
    "torch._dynamo.device_interface",
    *(f"torch.{kind}{part}" for kind in ("cuda", "xpu") for part in ("", ".memory", ".random", ".streams")),
    patch.__name__,
)


def show_to(packages: tuple[str, ...]) -> None:
    """Show the accelerator to more of torch from now on. Each name ends with a dot."""
    global _shown
    _shown += packages


def is_shown(depth: int = 2) -> bool:
    """Whether the code that called our caller is shown the accelerator."""
    frame = sys._getframe(depth)
    while frame.f_back and frame.f_globals.get("__name__") in (*_GO_BETWEENS, __name__):
        frame = frame.f_back
    module = f"{frame.f_globals.get('__name__')}."
    return (
        module == "torch." or not module.startswith("torch.") or (module.startswith(_shown) and module != _NEVER_SHOWN)
    )


def either(shown: Callable[..., Any]) -> Callable[..., Any]:
    """Return a wrapper for `patch.wrap` that calls `shown` for scripts and libraries, and the original for torch."""

    def choose(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        return (shown if is_shown() else original)(*args, **kwargs)

    return choose
