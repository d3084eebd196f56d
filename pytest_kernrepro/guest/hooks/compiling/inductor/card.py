"""Shows the presented card to torch's compilers, and notes where a real card would get other kernels."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from typing import Iterator

from ....case import giveup, notes
from ...device import callers
from .. import compile_state

#: The oldest and the newest release of torch on which this was run.
_KNOWN = (2, 11), (2, 13)
#: The parts of torch that decide what is traced and generated.
_COMPILERS = (
    "torch._dynamo.", "torch._inductor.", "torch._functorch.", "torch._subclasses.meta_utils.", "torch._decomp.",
    "torch._meta_registrations.",
)  # fmt: skip
#: What Dynamo copies from `torch.cuda` as it is imported, which a warm parent may have done before we adapted that.
_COPIED = (
    "device", "current_device", "set_device", "device_count", "synchronize", "get_device_properties",
    "is_bf16_supported",
)  # fmt: skip
#: Inductor's workers and its own launcher would go round the stand-in driver, and its cache round the compiler.
_SETTINGS = {
    "compile_threads": 1,
    "use_static_cuda_launcher": False,
    "use_static_triton_launcher": False,
    "fx_graph_cache": False,
}

#: What we meant to adapt and did not find. That matters only once a compiler is used.
misfits: list[str] = []


def show() -> None:
    """Show the card. This waits until a compiler is used, since much else imports them."""
    _show_once()
    version = sys.modules["torch"].__version__
    if misfits or not _KNOWN[0] <= tuple(int(part) for part in version.split(".")[:2]) <= _KNOWN[1]:
        known = " to ".join(f"{major}.{minor}" for major, minor in _KNOWN)
        differs(f"compile mode knows torch.compile in torch {known}, and this stack's torch {version} does not fit")


@functools.lru_cache(maxsize=None)
def _show_once() -> None:
    callers.show_to(_COMPILERS)
    torch, interface = sys.modules["torch"], importlib.import_module("torch._dynamo.device_interface").CudaInterface
    for name in _COPIED:
        setattr(interface, name, staticmethod(getattr(torch.cuda, name)))
    for name in ("exchange_device", "maybe_exchange_device", "get_raw_stream"):
        setattr(interface, name, staticmethod(lambda index: 0))
    config = importlib.import_module("torch._inductor.config")
    for name, value in _SETTINGS.items():
        if hasattr(config, name):
            setattr(config, name, value)


def differs(reason: str) -> None:
    """Note that a card may get other kernels, so that this run shows neither a failure nor a fix."""
    notes.note(unlike_card=f"{reason}; run it on a device to be sure of its kernels")


@contextlib.contextmanager
def only_triton_to_blame() -> Iterator[None]:
    """Excuse a failure in torch's own passes, which may come from the way that we present the card."""
    try:
        yield
    except Exception as error:
        if not _comes_from_triton(error):
            first = getattr(error, "inner_exception", error)
            cause = f"{type(first).__name__}: {str(first).strip()}".partition("\n")[0][:200]
            reason = f"torch.compile failed before it reached Triton, perhaps for want of a card ({cause})"
            # Dynamo gives up on some functions on a card too, and then runs them as they are.
            (giveup.error_if_it_fails if type(error).__name__ == "Unsupported" else differs)(reason)
        raise


def _comes_from_triton(error: BaseException | None) -> bool:
    """Whether Triton raised it or its cause. Inductor raises its own error when Triton rejects every configuration."""
    if error is None:
        return False
    is_tritons = error in compile_state.failures or type(error).__module__.startswith("triton.")
    return is_tritons or "No valid triton configs" in str(error) or _comes_from_triton(error.__context__)
