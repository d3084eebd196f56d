# /// script
# dependencies = ["jax", "numpy"]
#
# [tool.kernrepro]
# title = "A fused update reads the rows that it has already overwritten"
# url = "https://github.com/openxla/xla/issues/49176"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [tool.kernrepro.cases]
# default = {}
# no_reshape = { args = ["--no-reshape"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "cpu", jaxlib = ">=0.4.35" }
# raises = "AssertionError"
# match = '^shifted down \[10, 10, 10, 10, 10, 10\]$'
# fixed = { jaxlib = ">=0.12.2" }
# ///
"""XLA moves the reshape, fuses the slice into the update, and still runs that update in place on the CPU."""

import sys

import jax
import numpy as np
from jax import lax


@jax.jit
def shift_down(column):
    scaled = column * 10
    shifted = lax.dynamic_update_slice(scaled, scaled[:-1], (1, 0, 0))
    return shifted if "--no-reshape" in sys.argv else shifted.reshape(1, 6, 1)


got = np.ravel(shift_down(np.arange(1, 7, dtype=np.int32).reshape(6, 1, 1))).tolist()
print("shifted down", got)
assert got == [10, 10, 20, 30, 40, 50]
