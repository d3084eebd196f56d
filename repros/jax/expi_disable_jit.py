# /// script
# dependencies = ["jax", "numpy", "scipy"]
#
# [tool.kernrepro]
# title = "expi of a small negative argument is wrong when jit is switched off"
# url = "https://github.com/jax-ml/jax/issues/27019"
# requires = { vendor = "cpu" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^got 20\.19'
# fixed = { jax = ">=0.5.3" }
# ///
import jax
import numpy as np
import scipy.special
from jax.scipy.special import expi

points = np.array([-0.25], dtype=np.float32)
with jax.disable_jit():
    got = np.asarray(expi(points))

print("got", got[0])
want = scipy.special.expi(points)
np.testing.assert_allclose(got, want, rtol=1e-4, err_msg="expi without jit")
print("ok")
