# /// script
# dependencies = ["torch", "triton<3.9"]
#
# [tool.kernrepro]
# title = "A batched tl.dot of tiles from a block pointer trips an assertion in Intel's lowering"
# requires = { vendor = "intel" }
#
# [tool.kernrepro.cases]
# block_pointer = {}
# offsets = { args = ["offsets"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "intel", mode = ["device", "compile"] }
# match = 'Assertion `elems\.size\(\) == 7 && "unexpected number of values unpacked from a block pointer"'
# ///
"""Squares two matrices at once.

The lowering of block loads and stores for the matrix unit unpacks every block pointer as if it had two dimensions.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "xpu")
CASE = sys.argv[1] if sys.argv[1:] else "block_pointer"


@triton.jit
def square(x_ptr, BLOCK_POINTER: tl.constexpr):
    if BLOCK_POINTER:
        tiles = tl.make_block_ptr(x_ptr, (2, 16, 16), (256, 16, 1), (0, 0, 0), (2, 16, 16), (2, 1, 0))
    else:
        tiles = x_ptr + tl.reshape(tl.arange(0, 512), (2, 16, 16))
    x = tl.load(tiles)
    tl.store(tiles, tl.dot(x, x).to(tl.float16))


x = torch.arange(512.0).reshape(2, 16, 16) % 5
out = x.half().to(DEVICE)
square[(1,)](out, BLOCK_POINTER=CASE == "block_pointer")
torch.testing.assert_close(out.cpu().float(), x @ x)
