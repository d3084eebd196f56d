"""Works out only the shapes of torch operations that the processor cannot do for the device, or not in good time.

Their results are unknown, as a kernel's are. A suite's reference computations are sized for a card, and would take
the processor minutes and gigabytes, although no value is ever checked.
"""

from __future__ import annotations

import functools
import importlib
import math
import sys
from typing import Any, Callable

from ...device.placement import tensors_in
from ...device.tensors import ONLY_ON_DEVICE
from .values import leaves, map_leaves

#: An operation is too large from so many elements in one tensor, or so many multiplications in a matrix product.
_MOST_ELEMENTS, _MOST_PRODUCTS = 1 << 24, 1 << 32
#: A call on smaller tensors is not looked into, which would slow every operation down.
_WORTH_A_LOOK = 1 << 21
_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm")
_FROM_SIZES = ("empty", "zeros", "ones", "full", "rand", "randn", "randint")
#: Their result is right if it holds zeros.
_ZEROS = ("empty", "empty_like", "empty_strided", "zeros", "zeros_like", "new_empty", "new_zeros")
#: Larger blocks come from the kernel already zeroed, and are better left untouched.
_CLEARED_BYTES = 64 << 20

#: Whether this test or script has left an operation out, so that its backward passes may be as large.
has_left_out = False


def may_be_large(name: str, args: Any) -> bool:
    if name in _FROM_SIZES:
        sizes = next((each for each in args if isinstance(each, (tuple, list))), args)
        return math.prod(size for size in sizes if isinstance(size, int)) >= _MOST_ELEMENTS
    if name in ("backward", "grad"):
        return has_left_out
    return name != "__get__" and any(_elements(tensor) >= _WORTH_A_LOOK for tensor in tensors_in(args))


def call(function: Any, args: Any, kwargs: Any, mark_unknown: Callable[[list[Any]], None]) -> tuple[Any, bool]:
    """Call a function of torch. Return its result, and whether any of its operations was left out."""
    mode = _mode_class()(mark_unknown)
    with mode:
        return function(*args, **kwargs), mode.has_left_out


def cleared(tensor: Any) -> Any:
    """Fill a new tensor with zeros, so that a run does not depend on what memory held before."""
    if tensor.untyped_storage().nbytes() <= _CLEARED_BYTES:
        tensor.untyped_storage().fill_(0)
    return tensor


def _elements(tensor: Any) -> int:
    """Return the size of a tensor in the processor's memory, or 0 for any other, such as a traced one."""
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
        return int(tensor.numel()) if is_plain and not (tensor.is_meta or tensor.is_nested) else 0


@functools.lru_cache(maxsize=None)
def _mode_class() -> Any:
    class ShapesOnly(importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode):  # type: ignore[misc]
        supports_higher_order_operators = True  # They are passed on, like any operator outside `aten`.

        def __init__(self, mark_unknown: Callable[[list[Any]], None]) -> None:
            super().__init__()
            self.has_left_out = False
            self._mark_unknown = mark_unknown

        def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if operation.namespace != "aten":  # a library's own operator, which may launch kernels
                return operation(*args, **(kwargs or {}))
            with sys.modules["torch"]._C.DisableTorchFunction():
                return self._run(operation, args, kwargs or {})

        def _run(self, operation: Any, args: Any, kwargs: Any) -> Any:
            global has_left_out
            shapes = _shapes(operation, args, kwargs) if _is_large(operation, args) else None
            if shapes is None:
                try:
                    return operation(*args, **kwargs)
                except RuntimeError as error:
                    shapes = _shapes(operation, args, kwargs) if ONLY_ON_DEVICE.search(str(error)) else None
                    if shapes is None:
                        raise
            result = _placeholders(operation, args, kwargs, shapes)
            if operation.overloadpacket.__name__ not in _ZEROS:
                has_left_out = self.has_left_out = True
                self._mark_unknown(tensors_in(result))
            return result

    return ShapesOnly


def _is_large(operation: Any, args: Any) -> bool:
    name, tensors = operation.overloadpacket.__name__, tensors_in(args)
    # The presumed outcomes of comparisons must carry through.
    if operation.is_view or any(str(each.dtype) == "torch.bool" for each in tensors):
        return False
    if sys.modules["torch"].Tag.inplace_view in operation.tags or name in ("_unsafe_view", "set_", "resize_"):
        return False
    if name in _PRODUCTS and _elements(tensors[-2]) * tensors[-1].shape[-1] >= _MOST_PRODUCTS:
        return True
    return max(map(_elements, tensors)) >= _MOST_ELEMENTS if tensors else may_be_large(name, args)


def _shapes(operation: Any, args: Any, kwargs: Any) -> Any:
    """Return the operation's result on tensors that have no values, or None if it needs them."""
    torch = sys.modules["torch"]

    def without_values(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
        return torch.device("meta") if isinstance(value, torch.device) else value

    try:
        shapes = operation(*map_leaves(without_values, args), **map_leaves(without_values, kwargs))
    except Exception:  # the real operation says what is wrong, in its own words
        return None
    is_all_shapes = all(each is None or getattr(each, "is_meta", False) for each in leaves(shapes))
    return shapes if is_all_shapes else None


def _placeholders(operation: Any, args: Any, kwargs: Any, shapes: Any) -> Any:
    """Return the tensors that the operation writes to, or else new ones with those shapes."""
    torch, schema = sys.modules["torch"], operation._schema
    given = {**dict(zip((each.name for each in schema.arguments), args)), **kwargs}
    written = [given[each.name] for each in schema.arguments if each.alias_info and each.alias_info.is_write]
    if written and all(each.alias_info for each in schema.returns):
        for tensor, like in zip(tensors_in(written), tensors_in(shapes)):
            if tensor.shape != like.shape:  # an empty `out`
                tensor.resize_(like.shape)
        return written[0] if len(schema.returns) == 1 else tuple(written) if schema.returns else None

    def new(like: Any) -> Any:
        storage = torch.UntypedStorage(like.untyped_storage().nbytes())
        return cleared(torch.empty(0, dtype=like.dtype).set_(storage, 0, like.shape, like.stride()))

    return map_leaves(lambda like: None if like is None else new(like), shapes)
