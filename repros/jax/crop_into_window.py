# /// script
# dependencies = ["jax", "numpy"]
#
# [tool.kernrepro]
# title = "A cropping pad is folded into a window's padding, which brings the cropped value back"
# url = "https://github.com/openxla/xla/issues/48715"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [tool.kernrepro.cases]
# default = {}
# slice = { args = ["--slice"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^sums of pairs \[\[101, 3, 5\]\]$'
# fixed = { jaxlib = ">=0.12.0" }
# ///
"""The algebraic simplifier adds the crop of -1 to the window's padding of 1, as if they cancelled out."""

import sys

import jax
import numpy as np
from jax import lax


@jax.jit
def sum_pairs(row):
    # Interior padding does nothing to an axis of length 1, but the fold does not happen without it.
    cropped = row[:, 1:] if "--slice" in sys.argv else lax.pad(row, 0, [(0, 0, 1), (-1, 0, 0)])
    return lax.reduce_window(cropped, 0, lax.add, (1, 2), (1, 1), [(0, 0), (1, 0)])


got = sum_pairs(np.array([[100, 1, 2, 3]], np.int32)).tolist()
print("sums of pairs", got)
assert got == [[1, 3, 5]]
