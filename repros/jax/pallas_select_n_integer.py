# /// script
# dependencies = ["jax>=0.10", "numpy"]
#
# [tool.kernrepro]
# title = "Pallas's Triton backend builds invalid IR for select_n with an integer selector"
# requires = { vendor = "nvidia" }
#
# [tool.kernrepro.cases]
# default = {}
# boolean = { args = ["--boolean"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = ["device", "compile"] }
# match = "'arith\\.select' op operand #0 must be bool-like"
# ///
"""lax.select_n takes a boolean or an integer. The lowering hands either to arith.select, which takes only the first."""

import sys

import jax
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton as pallas_triton


def choose(which_ref, x_ref, out_ref):
    which = which_ref[...] == 1 if "--boolean" in sys.argv else which_ref[...]
    out_ref[...] = lax.select_n(which, x_ref[...], x_ref[...] + 10)


which, x = np.array([0, 1, 1, 0], np.int32), np.arange(4, dtype=np.float32)
shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
got = pl.pallas_call(choose, shape, compiler_params=pallas_triton.CompilerParams())(which, x)
np.testing.assert_array_equal(got, [0, 11, 12, 3])
