# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "A loop that multiplies its accumulator by a sum gives zero"
# url = "https://github.com/triton-lang/triton/pull/11305"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# loop = {}
# unrolled = { args = ["unrolled"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia" }
# raises = "AssertionError"
# match = '^product of the sums: 0\.0$'
# ///
"""Multiplies the row sums of two tiles.

`TritonGPUOptimizeThreadLocality` moves the reduction out of the loop without checking that the loop combines in the
same way. The product then starts from the identity of a sum, which is zero.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "loop"


@triton.jit
def row_sums(x_ptr, tile):
    rows, columns = tl.arange(0, 16), tl.arange(0, 256)
    return tl.sum(tl.load(x_ptr + (tile * 16 + rows[:, None]) * 256 + columns[None, :]), axis=1)


@triton.jit
def multiply_sums(x_ptr, out_ptr, LOOP: tl.constexpr):
    product = tl.full((16,), 1.0, tl.float32)
    if LOOP:
        for tile in range(2):
            product *= row_sums(x_ptr, tile)
    else:
        for tile in tl.static_range(2):
            product *= row_sums(x_ptr, tile)
    tl.store(out_ptr + tl.arange(0, 16), product)


x = torch.arange(8192.0).reshape(2, 16, 256) % 7
out = torch.full((16,), torch.nan, device=DEVICE)
multiply_sums[(1,)](x.to(DEVICE), out, LOOP=CASE == "loop")
print("product of the sums:", out[0].item())
torch.testing.assert_close(out.cpu(), x.sum(2).prod(0))
