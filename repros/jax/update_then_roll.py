# /// script
# dependencies = ["jax", "numpy"]
#
# [tool.kernrepro]
# title = "A GPU fusion mixes up the run-time starts of an update and of a roll"
# url = "https://github.com/openxla/xla/issues/49119"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# default = {}
# no_roll = { args = ["--no-roll"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^wrong elements after the update and the roll: [1-9]'
# ///
"""XLA composes the indexing maps of this fusion, and binds each run-time variable to its neighbour's operand."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


@jax.jit
def update_and_roll(x, start0, start1, start2, shift):
    sums = jnp.flip(jnp.cumsum(jnp.flip(x, 2), axis=2), 2)
    base = lax.pad(sums, 0, [(-3, -1, 0), (1, 2, 0), (-2, -3, 0)])
    updated = lax.dynamic_update_slice(base, base[:14, :4, :7] * 3 - 1, [start0, start1, start2])
    return updated if "--no-roll" in sys.argv else jnp.roll(updated, shift, axis=1)


x = np.arange(33 * 7 * 16, dtype=np.int32).reshape(33, 7, 16)
shift = 0 if "--no-roll" in sys.argv else 3
got = np.asarray(update_and_roll(x, 15, 5, 1, shift))

want = np.pad(x[..., ::-1].cumsum(2)[..., ::-1][3:-1, :, 2:-3], [(0, 0), (1, 2), (0, 0)])
want[15:29, 5:9, 1:8] = want[:14, :4, :7] * 3 - 1
want = np.roll(want, shift, axis=1)
print("wrong elements after the update and the roll:", (got != want).sum())
np.testing.assert_array_equal(got, want)
