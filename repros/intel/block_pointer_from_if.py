# /// script
# dependencies = ["torch", "triton<3.9"]
#
# [tool.kernrepro]
# title = "A block pointer that an if chooses trips an assertion in Intel's coalescing pass"
# url = "https://github.com/intel/intel-xpu-backend-for-triton/issues/4356"
# requires = { vendor = "intel" }
#
# [tool.kernrepro.cases]
# pointer = {}
# offset = { args = ["offset"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "intel", mode = ["device", "compile"] }
# match = 'Coalesce\.cpp.*Assertion `false && "unhandled operation"'
# ///
"""Copies the first or the second tile of a matrix.

The pass follows a block pointer back to where it was made, and has no case for a choice between two.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "xpu")
CASE = sys.argv[1] if sys.argv[1:] else "pointer"


@triton.jit
def copy_tile(x_ptr, out_ptr, second, POINTER: tl.constexpr):
    tile = tl.make_block_ptr(x_ptr, (32, 16), (16, 1), (0, 0), (16, 16), (1, 0))
    if POINTER:
        if second > 0:
            tile = tl.advance(tile, (16, 0))
    else:
        tile = tl.advance(tile, (tl.where(second > 0, 16, 0), 0))
    i = tl.arange(0, 16)
    tl.store(out_ptr + i[:, None] * 16 + i[None, :], tl.load(tile))


x = torch.arange(512.0).reshape(2, 16, 16)
out = torch.full((16, 16), torch.nan, device=DEVICE)
copy_tile[(1,)](x.to(DEVICE), out, 2, POINTER=CASE == "pointer")
torch.testing.assert_close(out.cpu(), x[1])
