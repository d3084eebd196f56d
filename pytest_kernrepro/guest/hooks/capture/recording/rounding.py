"""Works out how far each value of an output may be off, from how far it moved when the inputs were disturbed.

No fixed tolerance fits every kernel. A sum that cancels has an error far above its own size, a gradient may span ten
orders of magnitude, and padding may hold anything. Disturbing the inputs by one rounding error shows all of that.
"""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

#: The relative size of a rounding error. Those of float32 and float64 leave room for long sums and fast functions.
TF32, FLOAT32, FLOAT64 = 2.0**-10, 2.0**-17, 2.0**-40
#: A tolerance is this many times the largest movement that was seen.
_MARGIN = 3
#: In a coarse format, no error may pass this many rounding errors of the largest value, if there are enough values.
_MOST_AT_PEAK, _ENOUGH_VALUES = 4, 256


class Precision(NamedTuple):
    finest: float  # the rounding error of the kernel's arithmetic, whatever its tensors' formats
    coarsest: float  # the largest by which an input was disturbed
    has_atomics: bool  # their order can make a sum's error far larger than that of its format


def widened(values: Any) -> Any:
    torch = sys.modules["torch"]
    return values.to(torch.float64 if values.is_floating_point() else torch.int64)


def distance(left: Any, right: Any) -> Any:
    """Return how far apart wide values are. NaN equals NaN, and is infinitely far from every number."""
    apart = (left - right).double().abs_().nan_to_num_(math.inf, math.inf)
    return apart.masked_fill_((left == right) | (left.isnan() & right.isnan()), 0)


def unit_of(dtype: Any, finest: float) -> float:
    """Return the size of a rounding error in a dtype, for a kernel whose arithmetic has errors of `finest`."""
    torch = sys.modules["torch"]
    return float(max(torch.finfo(dtype).eps, finest))


def can_be_disturbed(values: Any) -> bool:
    """Return whether values may be moved. 8-bit floats have no small step, and whole numbers may serve as indices."""
    return bool(values.is_floating_point() and values.element_size() > 1 and values.frac().nan_to_num(0).any())


def disturbed(values: Any, step: float, noise: Any) -> Any:
    """Return the values, each moved up or down by a half to one and a half of that relative step.

    A negative step also flushes subnormal numbers, as a device may. Padding that once held integers is full of them.
    """
    torch = sys.modules["torch"]
    shares = torch.empty(values.shape).uniform_(-1, 1, generator=noise)
    wide = values if values.dtype == torch.float64 else values.float()
    moved = torch.addcmul(wide, wide, shares.add_(shares.sign(), alpha=0.5), value=step).to(values.dtype)
    if step < 0:
        moved[wide.abs() < torch.finfo(wide.dtype).tiny] *= 0
    return torch.where(moved.isfinite(), moved, values)


def movement(values: Any, moved: Any, update_moved: Any) -> Any:
    """Return how far each value counts as having moved, given also how far the kernel's change to it moved.

    A weight moves with its own disturbance, which must not hide an error in a small step that is added to it. Nor must
    the rounding of that sum, for which every tolerance has room.
    """
    torch = sys.modules["torch"]
    if not values.is_floating_point():
        return moved
    is_rounding = update_moved <= torch.finfo(values.dtype).eps * widened(values).abs()
    return torch.where(update_moved < moved, update_moved.masked_fill(is_rounding, 0), moved)


def tolerance(expected: Any, dtype: Any, moved: Any, written: Any, precision: Precision) -> Any:
    """Return the tolerance of each value of an output. `moved` is the furthest that it moved."""
    torch = sys.modules["torch"]
    if not dtype.is_floating_point:
        return _rounded_up(moved)
    size, unit = expected.abs().nan_to_num(0, 0), unit_of(dtype, precision.finest)
    # A few rounds can miss how far one value may move, so each gets at least what most of them showed.
    usual = _lower_quartile(moved[written]) or precision.finest * _lower_quartile(size[written])
    allowed = _MARGIN * moved.clamp(min=usual)
    if precision.coarsest > FLOAT32 and not precision.has_atomics and (size[written] > 0).sum() >= _ENOUGH_VALUES:
        # The inputs are the same on every stack, and a function such as exp magnifies their disturbance.
        most = _MOST_AT_PEAK * max(unit, precision.coarsest) * float(size[written].max())
        allowed = torch.maximum(allowed.clamp(max=most), allowed * (FLOAT32 / precision.coarsest))
    own = (1 if dtype.itemsize == 1 else 2) * unit * size.clamp(min=torch.finfo(dtype).tiny)
    # A device may flush float32's subnormal numbers to zero.
    return _rounded_up(torch.maximum(allowed, own).clamp(min=torch.finfo(torch.float32).tiny))


def _lower_quartile(values: Any) -> float:
    """Return that of the finite values above zero, or 0. Unlike a mean, it ignores garbage and fill values."""
    values = values[(values > 0) & values.isfinite()]
    return float(values.kthvalue(len(values) // 4 + 1).values) if len(values) else 0.0


def _rounded_up(values: Any) -> Any:
    """Return bfloat16 values with three significant bits, which pack well."""
    torch = sys.modules["torch"]
    dropped = (1 << 21) - 1
    return ((values.float().view(torch.int32) + dropped) & ~dropped).view(torch.float32).bfloat16()
