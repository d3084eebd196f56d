# /// script
# dependencies = ["jax", "numpy"]
#
# [tool.kernrepro]
# title = "A scatter drops a valid update when the operand is longer than the index type can count"
# url = "https://github.com/openxla/xla/issues/48718"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [tool.kernrepro.cases]
# default = {}
# int32 = { args = ["--int32"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^updated places \[\]$'
# fixed = { jaxlib = ">=0.12.0" }
# ///
"""XLA checks the index against the last valid place, 299, after it has converted that bound to uint8."""

import sys

import jax
import numpy as np
from jax import lax


@jax.jit
def add_one(counts, index):
    axes = lax.ScatterDimensionNumbers((), inserted_window_dims=(0,), scatter_dims_to_operand_dims=(0,))
    return lax.scatter_add(counts, index, np.ones(1, np.int32), axes, mode="promise_in_bounds")


index = np.array([[200]], np.int32 if "--int32" in sys.argv else np.uint8)
got = np.flatnonzero(np.asarray(add_one(np.zeros(300, np.int32), index))).tolist()
print("updated places", got)
assert got == [200]
