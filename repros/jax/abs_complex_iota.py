# /// script
# dependencies = ["jax", "numpy"]
#
# [tool.kernrepro]
# title = "Compiling the magnitude of a complex iota aborts in the algebraic simplifier"
# url = "https://github.com/jax-ml/jax/issues/26051"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [[tool.kernrepro.xfail]]
# when = { jaxlib = ">=0.4.34" }
# signal = "SIGABRT"
# match = 'ShapeUtil::Compatible\(.*"abs[.\d]*" \(f32.* vs "iota[.\d]*" \(c64'
# fixed = { jaxlib = ">=0.12.0" }
# ///
import jax
import jax.numpy as jnp
import numpy as np

N = 6


@jax.jit
def weigh(gain):
    ramp = jax.lax.iota(jnp.complex64, N)
    return jnp.abs(ramp) * gain


got = np.asarray(weigh(np.float32(1.5)))
want = np.abs(np.arange(N).astype(np.complex64)) * 1.5
np.testing.assert_allclose(got, want, rtol=1e-6)
print("ok")
