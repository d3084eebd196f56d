# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "triton-ascend leaves the functions of triton.language.extra.libdevice as stubs that return None"
# url = "https://github.com/triton-lang/triton-ascend/issues/2363"
# requires = { vendor = "ascend" }
#
# [tool.kernrepro.cases]
# libdevice = {}
# core = { args = ["core"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "ascend", mode = ["device", "compile"] }
# raises = "CompilationError"
# match = "cannot convert None of type <class 'NoneType'> to tensor"
# ///
"""Takes reciprocal square roots with the libdevice module that every backend is meant to fill in.

Triton replaces that module's stubs with what a backend's `get_module_map` names. Ascend's names nothing, so a call gives
None, and the error comes from whatever uses the result.
"""

import os
import sys

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")
N = 16


@triton.jit
def inverse_root(x_ptr, out_ptr, N: tl.constexpr, CORE: tl.constexpr):
    i = tl.arange(0, N)
    x = tl.load(x_ptr + i)
    tl.store(out_ptr + i, tl.rsqrt(x) if CORE else libdevice.rsqrt(x))


x = torch.arange(1.0, N + 1)
out = torch.full((N,), torch.nan, device=DEVICE)
inverse_root[(1,)](x.to(DEVICE), out, N=N, CORE="core" in sys.argv[1:])
torch.testing.assert_close(out.cpu().double(), x.double() ** -0.5, rtol=1e-3, atol=1e-3)
