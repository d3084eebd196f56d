# /// script
# dependencies = ["jax>=0.10", "numpy"]
#
# [tool.kernrepro]
# title = "Pallas's Triton backend negates 0.0 to 0.0, not -0.0"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# default = {}
# multiply = { args = ["--multiply"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^reciprocals of the negated zeros \[inf, inf\]$'
# ///
"""The lowering writes `-x` as `0 - x`, which differs from it in the sign of zero."""

import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton as pallas_triton


def reciprocal_of_negated(x_ref, out_ref):
    x = x_ref[...]
    out_ref[...] = 1 / (x * -1 if "--multiply" in sys.argv else -x)


zeros = np.array([0.0, -0.0], np.float32)
shape = jax.ShapeDtypeStruct(zeros.shape, zeros.dtype)
got = pl.pallas_call(reciprocal_of_negated, shape, compiler_params=pallas_triton.CompilerParams())(zeros).tolist()
print("reciprocals of the negated zeros", got)
assert got == [-np.inf, np.inf]
