# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "Summing a broadcast product over its first axis gives the matrix product"
# url = "https://github.com/triton-lang/triton/pull/10574"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# broadcast = {}
# factored = { args = ["factored"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia" }
# raises = "AssertionError"
# match = '^the result is the matrix product: True$'
# ///
"""Scales each row of one matrix by the sum of a column of another.

The compiler rewrites a sum of `a[:, :, None] * b[None, :, :]` as a dot without looking at the axis of the sum.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "broadcast"


@triton.jit
def scale_rows(a_ptr, b_ptr, out_ptr, BROADCAST: tl.constexpr):
    tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    a, b = tl.load(a_ptr + tile), tl.load(b_ptr + tile)
    if BROADCAST:
        tl.store(out_ptr + tile, tl.sum(a[:, :, None] * b[None, :, :], axis=0))
    else:
        tl.store(out_ptr + tile, tl.sum(a, axis=0)[:, None] * b)


a, b = torch.arange(512.0).reshape(2, 16, 16) % 5
out = torch.full((16, 16), torch.nan, device=DEVICE)
scale_rows[(1,)](a.to(DEVICE), b.to(DEVICE), out, BROADCAST=CASE == "broadcast")
print("the result is the matrix product:", torch.equal(out.cpu(), a @ b))
torch.testing.assert_close(out.cpu(), a.sum(0)[:, None] * b)
