# /// script
# dependencies = ["jax", "numpy"]
#
# [tool.kernrepro]
# title = "A vmapped matrix-vector product followed by a sum gets the last row wrong"
# url = "https://github.com/jax-ml/jax/issues/39103"
# requires = { vendor = "cpu" }
#
# [[tool.kernrepro.xfail]]
# when = { jaxlib = ">=0.10.2" }
# raises = "AssertionError"
# match = '^wrong rows: \[32768\]$'
# fixed = { jaxlib = ">=0.11.0" }
# ///
import jax
import numpy as np

# Of this many rows, the last is wrong.
ROWS = 2**15 + 1
points = np.zeros((ROWS, 3), np.float32)
points[:, 1] = np.arange(ROWS) % 1000
turn = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]], np.float32)


def squared_length(point):
    return ((turn @ point) ** 2).sum()


got = np.asarray(jax.jit(jax.vmap(squared_length))(points))
want = (points**2).sum(axis=1)
print("wrong rows:", np.flatnonzero(got != want)[:4].tolist())
np.testing.assert_allclose(got, want)
