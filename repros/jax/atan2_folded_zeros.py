# /// script
# dependencies = ["jax", "numpy"]
#
# [tool.kernrepro]
# title = "atan2 of two zeros that only MLIR can see to be constant is folded to NaN"
# url = "https://github.com/openxla/xla/pull/46594"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [tool.kernrepro.cases]
# default = {}
# distinct = { args = ["--distinct"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "cpu", jaxlib = ">=0.7.1" }
# raises = "AssertionError"
# match = '^angles of zero \[nan, nan, nan, nan\]$'
# fixed = { jaxlib = ">=0.11.1" }
# ///
"""MLIR folds `a ^ a` to 0 after XLA's own passes, and then folds atan2(0, 0) to NaN, where IEEE 754 gives 0."""

import sys

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def angle(x, y):
    other = y if "--distinct" in sys.argv else x
    zero = ((x > 0) ^ (other > 0)).astype(jnp.float32)
    return jnp.arctan2(zero, zero)


ones = np.ones(4, np.float32)
got = angle(ones, ones).tolist()
print("angles of zero", got)
assert got == [0, 0, 0, 0]
