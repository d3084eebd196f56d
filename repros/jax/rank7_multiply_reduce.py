# /// script
# dependencies = ["jax", "numpy"]
#
# [tool.kernrepro]
# title = "Multiply then sum over a rank-7 array with a size-1 axis segfaults"
# url = "https://github.com/jax-ml/jax/issues/40412"
# requires = { vendor = "cpu" }
#
# # Depends on the processor, by which XLA picks its YNNPACK kernels. The crash itself prints nothing.
# [[tool.kernrepro.xfail]]
# when = { jaxlib = ">=0.10.2" }
# signal = "SIGSEGV"
# match = '^starting rank-7 reduction$'
# fixed = { jaxlib = ">=0.11.0" }
# flaky = true
# ///
import jax
import numpy as np

shape = (3, 1, 2, 2, 8, 8, 8)
rng = np.random.default_rng(0)
field = rng.standard_normal(shape, dtype=np.float32)
weight = rng.standard_normal(shape, dtype=np.float32)


@jax.jit
def contract(p, q):
    return (p * q).sum(axis=3)


print("starting rank-7 reduction", flush=True)
got = np.asarray(contract(field, weight))
np.testing.assert_allclose(got, (field * weight).sum(axis=3), atol=1e-5)
print("ok")
