# /// script
# dependencies = ["jax", "numpy"]
#
# [tool.kernrepro]
# title = "Broadcast, multiply and sum over a rank-8 array segfaults"
# url = "https://github.com/jax-ml/jax/issues/39257"
# timeout = 60
# requires = { vendor = "cpu" }
#
# # Depends on the processor, by which XLA picks its YNNPACK kernels. The crash itself prints nothing.
# [[tool.kernrepro.xfail]]
# when = { jaxlib = ">=0.10.2" }
# signal = "SIGSEGV"
# match = '^starting rank-8 reduction$'
# fixed = { jaxlib = ">=0.11.1" }
# flaky = true
#
# # The report has a hang in its place on some processors.
# [[tool.kernrepro.xfail]]
# when = { jaxlib = ">=0.10.2" }
# hang = true
# match = '^starting rank-8 reduction$'
# fixed = { jaxlib = ">=0.11.1" }
# flaky = true
# ///
import jax
import jax.numpy as jnp
import numpy as np

lead, tail = (10, 4, 6), (9,) * 5
rng = np.random.default_rng(0)
mix = rng.random(lead, dtype=np.float32) + 0.5
table = rng.random(lead + tail, dtype=np.float32) + 0.5


def log_mixture(xp, w, t):
    w = w.reshape(lead + (1,) * len(tail))
    return xp.log((w * t).sum(axis=2))


print("starting rank-8 reduction", flush=True)
got = np.asarray(jax.jit(lambda w, t: log_mixture(jnp, w, t))(mix, table))
np.testing.assert_allclose(got, log_mixture(np, mix, table), atol=1e-4)
print("ok")
