# /// script
# dependencies = ["torch", "triton>=3.5"]
#
# [tool.kernrepro]
# title = "A function that returns a pointer from two places trips an assertion on AMD"
# url = "https://github.com/triton-lang/triton/pull/10369"
# requires = { vendor = "amd" }
#
# [tool.kernrepro.cases]
# returned = {}
# where = { args = ["where"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "amd", mode = ["device", "compile"], triton = ">=3.6" }
# match = ['ArrayRef\.h.*Assertion `Index < Length', 'executing \[`TritonAMDGPUCanonicalizePointers']
# fixed = { triton = ">=3.8" }
# ///
"""Fills the second half of a buffer, or else the first.

Two branches hand a pointer to one block, and `TritonAMDGPUCanonicalizePointers` splits that block's argument once
for each of them.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "returned"


@triton.jit
def half(x_ptr, which):
    if which > 0:
        return x_ptr + 64
    return x_ptr


@triton.jit
def fill(x_ptr, which, EARLY: tl.constexpr):
    start = half(x_ptr, which) if EARLY else x_ptr + tl.where(which > 0, 64, 0)
    tl.store(start + tl.arange(0, 64), 1.0)


x = torch.zeros(128, device=DEVICE)
fill[(1,)](x, 2, EARLY=CASE == "returned")
torch.testing.assert_close(x.cpu(), (torch.arange(128) >= 64).float())
