# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "triton-ascend cannot compile a constexpr flag on the left of &"
# requires = { vendor = "ascend" }
#
# [tool.kernrepro.cases]
# flag_first = {}
# mask_first = { args = ["mask_first"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "ascend", mode = ["device", "compile"] }
# raises = "CompilationError"
# match = "'bool' object has no attribute 'type'"
# ///
"""Clears the negative values of a vector, if a flag says so."""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")
N = 16


@triton.jit
def rectify(x_ptr, N: tl.constexpr, ENABLED: tl.constexpr, MASK_FIRST: tl.constexpr):
    x = tl.load(x_ptr + tl.arange(0, N))
    clear = (x < 0) & ENABLED if MASK_FIRST else ENABLED & (x < 0)
    tl.store(x_ptr + tl.arange(0, N), tl.where(clear, 0.0, x))


x = torch.arange(N) - 7.5
out = x.to(DEVICE, copy=True)
rectify[(1,)](out, N=N, ENABLED=True, MASK_FIRST="mask_first" in sys.argv[1:])
torch.testing.assert_close(out.cpu(), x.relu())
