# /// script
# dependencies = ["jax", "numpy"]
#
# [tool.kernrepro]
# title = "A pure_callback that calls a jitted function never returns"
# url = "https://github.com/jax-ml/jax/issues/24255"
# timeout = 20
# requires = { vendor = "cpu" }
#
# # A race for XLA's worker threads: a run may get through, above all with many cores.
# [[tool.kernrepro.xfail]]
# when = { jaxlib = ">=0.4.33" }
# hang = true
# match = '^starting callback rounds$'
# flaky = true
# ///
import jax
import jax.numpy as jnp
import numpy as np

N = 640
gram = jax.jit(lambda m: m @ m.T)


def on_host(m):
    return np.asarray(gram(m))


@jax.jit
def step(m):
    out = jax.ShapeDtypeStruct((N, N), jnp.float32)
    return jax.pure_callback(on_host, out, m + 1.0)


data = np.random.default_rng(0).integers(0, 4, (N, N)).astype(np.float32)
want = (data + 1) @ (data + 1).T
print("starting callback rounds", flush=True)
results = [step(data) for _ in range(100)]
for got in results:
    np.testing.assert_allclose(np.asarray(got), want, rtol=1e-5)
print("ok")
