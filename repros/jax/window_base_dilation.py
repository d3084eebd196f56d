# /// script
# dependencies = ["jax", "numpy"]
#
# [tool.kernrepro]
# title = "A large reduce_window ignores base_dilation on an axis whose window is 1"
# url = "https://github.com/openxla/xla/issues/48714"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [tool.kernrepro.cases]
# default = {}
# small = { args = ["--small"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "cpu", jaxlib = ">=0.10.2" }
# raises = "AssertionError"
# match = '^dilated row starts \[2\.0, 2\.0, 2\.0, 2\.0\]$'
# fixed = { jaxlib = ">=0.12.1" }
# ///
"""On the CPU, XLA gives large windowed reductions to YNNPACK, and leaves out the holes of the dilation."""

import sys

import numpy as np
from jax import lax

rows, columns = (8, 8) if "--small" in sys.argv else (64, 128)
ones = np.ones((rows, columns), np.float32)
got = np.asarray(lax.reduce_window(ones, 0.0, lax.add, (2, 1), (2, 1), [(0, 0), (0, 0)], base_dilation=(1, 2)))

want = np.zeros((rows // 2, 2 * columns - 1), np.float32)
want[:, ::2] = 2
print("dilated row starts", got[0, :4].tolist())
np.testing.assert_array_equal(got, want)
