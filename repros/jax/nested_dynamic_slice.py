# /// script
# dependencies = ["jax", "numpy"]
#
# [tool.kernrepro]
# title = "Two dynamic slices are merged without clamping the second start"
# url = "https://github.com/openxla/xla/issues/49121"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [tool.kernrepro.cases]
# default = {}
# in_range = { args = ["--in-range"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^slice of a slice \[6, 7\]$'
# fixed = { jaxlib = ">=0.12.0" }
# ///
"""A start that is out of range must be clamped. Once the slices are merged, the second reads outside the first."""

import sys

import jax
import numpy as np
from jax import lax


@jax.jit
def pair_of_window(x, window_start, pair_start):
    window = lax.dynamic_slice(x, [window_start], [4])
    return lax.dynamic_slice(window, [pair_start], [2])


got = pair_of_window(np.arange(10, dtype=np.int32), 1, 2 if "--in-range" in sys.argv else 5).tolist()
print("slice of a slice", got)
assert got == [3, 4]
