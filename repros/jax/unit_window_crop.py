# /// script
# dependencies = ["jax", "numpy"]
#
# [tool.kernrepro]
# title = "A reduce_window of size 1 with negative padding aborts the algebraic simplifier"
# url = "https://github.com/openxla/xla/issues/48719"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [tool.kernrepro.cases]
# default = {}
# wider = { args = ["--wider"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# signal = "SIGABRT"
# match = 'ShapeUtil::Compatible\(.*f32\[7,4\].* vs .*f32\[8,4\]'
# fixed = { jaxlib = ">=0.12.1" }
# ///
"""The simplifier replaces such a window by an addition, and forgets the crop unless some padding is positive."""

import sys

import jax
import numpy as np
from jax import lax


@jax.jit
def drop_first_row(x):
    extra = 1 if "--wider" in sys.argv else 0
    return lax.reduce_window(x, 0.0, lax.add, (1, 1), (1, 1), [(-1, 0), (0, extra)])


x = np.arange(32, dtype=np.float32).reshape(8, 4)
np.testing.assert_array_equal(np.asarray(drop_first_row(x))[:, :4], x[1:])
