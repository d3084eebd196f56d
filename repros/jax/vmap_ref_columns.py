# /// script
# dependencies = ["jax>=0.8", "numpy"]
#
# [tool.kernrepro]
# title = "vmap over the columns of a Ref writes the values as rows"
# url = "https://github.com/jax-ml/jax/issues/39288"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [tool.kernrepro.cases]
# default = {}
# indexed = { args = ["--indexed"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^written as columns \[\[1, 2\], \[3, 4\]\]$'
# fixed = { jax = ">=0.11.1" }
# ///
"""The batching rule of `ref[...] = value` does not move the value's batch axis to the place of the Ref's."""

import sys

import jax
import jax.numpy as jnp
import numpy as np


def write(column_ref, values):
    if "--indexed" in sys.argv:
        column_ref[np.arange(2)] = values
    else:
        column_ref[...] = values


@jax.jit
def as_columns(rows):
    table = jax.new_ref(jnp.zeros_like(rows))
    jax.vmap(write, in_axes=(1, 0))(table, rows)
    return table[...]


got = as_columns(np.array([[1, 2], [3, 4]], np.int32)).tolist()
print("written as columns", got)
assert got == [[1, 3], [2, 4]]
