# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "A tl.reduce of three tensors trips an assertion in triton-ascend's conversion to Linalg"
# url = "https://github.com/triton-lang/triton-ascend/pull/1428"
# requires = { vendor = "ascend" }
#
# [tool.kernrepro.cases]
# together = {}
# apart = { args = ["apart"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "ascend", mode = ["device", "compile"] }
# raises = "MLIRCompilationError"
# match = 'Only reduce or reduce with index are supported'
# ///
"""Finds a vector's least value, greatest value and sum in one reduction.

A one-pass variance has the same shape, and cannot be taken apart as this one can.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")
N = 16


@triton.jit
def merge(low_a, high_a, total_a, low_b, high_b, total_b):
    return tl.minimum(low_a, low_b), tl.maximum(high_a, high_b), total_a + total_b


@triton.jit
def summarise(x_ptr, out_ptr, N: tl.constexpr, APART: tl.constexpr):
    x = tl.load(x_ptr + tl.arange(0, N))
    if APART:
        low, high, total = tl.min(x, 0), tl.max(x, 0), tl.sum(x, 0)
    else:
        low, high, total = tl.reduce((x, x, x), 0, merge)
    tl.store(out_ptr, low)
    tl.store(out_ptr + 1, high)
    tl.store(out_ptr + 2, total)


x = torch.arange(3.0, N + 3).roll(5)
out = torch.full((3,), torch.nan, device=DEVICE)
summarise[(1,)](x.to(DEVICE), out, N=N, APART="apart" in sys.argv[1:])
torch.testing.assert_close(out.cpu(), torch.stack([x.min(), x.max(), x.sum()]))
