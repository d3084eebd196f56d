"""Has AOTAutograd and Inductor turn a traced graph into code for the presented card."""

from __future__ import annotations

import functools
import sys
from typing import Any

from ....case.patch import wrap
from ...device import modes, tensors
from ...device.placement import tensors_in
from . import card, native


def adapt(compile_fx: Any) -> None:
    wrap(compile_fx, "compile_fx", generate)
    wrap(compile_fx, "_compile_fx_inner", _lower)  # A backward pass comes here when it first runs.
    compile_fx.cudagraphify = lambda model, *args, **kwargs: model  # A CUDA graph replays the same kernels.


def generate(compile_graph: Any, /, *args: Any, **kwargs: Any) -> Any:
    native.load()
    card.show()
    with modes.lifted(), _mode(), card.only_triton_to_blame():
        return compile_graph(*args, **kwargs)


def _lower(lower: Any, graph: Any, /, *args: Any, **kwargs: Any) -> Any:
    origins = {str(node.meta.get("original_aten")) for node in graph.graph.nodes}
    if (
        "aten._safe_softmax.default" in origins
        or sys.modules["torch._dynamo.utils"].counters["inductor"]["fuse_attention"]
    ):
        card.differs("a card runs attention in a kernel of torch's own, and here Inductor wrote kernels for it")
    return generate(lower, graph, *args, **kwargs)


@functools.lru_cache(maxsize=None)
def _mode() -> Any:
    """Return a mode that leaves fake tensors alone, and places the few real ones with which constants are folded."""
    torch = sys.modules["torch"]

    class PlacingConstants(torch.overrides.TorchFunctionMode):  # type: ignore[misc,name-defined]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if _is_real(torch, tensors_in((args, kwargs))):
                return tensors.call_placed(function, args, kwargs or {})
            is_literal = function in (torch.tensor, torch.as_tensor) and not tensors_in(args)
            if is_literal and tensors.kind_named((kwargs or {}).get("device")):
                return _constant(torch, function, args, kwargs)
            return function(*args, **(kwargs or {}))

    return PlacingConstants()


def _constant(torch: Any, make: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Trace the making of a tensor from Python's numbers, which torch would try to copy to a real card."""
    with sys.modules["torch.utils._python_dispatch"]._disable_current_modes(), torch._C.DisableTorchFunction():
        real = tensors.call_placed(make, args, kwargs)
        value = real.item() if real.numel() == 1 else None
    if value is None:
        return torch.ops.aten.lift_fresh.default(real)
    # Inductor folds a single number to `full`, and names its kernels after the operator that it began as.
    with sys.modules["torch.fx.experimental.proxy_tensor"].set_original_aten_op(torch.ops.aten.lift_fresh.default):
        return torch.full(real.shape, value, dtype=real.dtype, device=kwargs["device"])


def _is_real(torch: Any, inputs: list[Any]) -> bool:
    native = torch._C
    is_faking = native._get_dispatch_mode(native._TorchDispatchModeKey.FAKE) is not None
    if is_faking and not native._dispatch_tls_is_dispatch_key_excluded(native.DispatchKey.Python):
        return False
    return all(type(each) in (torch.Tensor, torch.nn.Parameter) for each in inputs)
