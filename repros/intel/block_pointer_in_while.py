# /// script
# dependencies = ["torch", "triton<3.9"]
#
# [tool.kernrepro]
# title = "A block pointer that a while loop advances trips an assertion in Intel's coalescing pass"
# url = "https://github.com/intel/intel-xpu-backend-for-triton/pull/4290"
# requires = { vendor = "intel" }
#
# [tool.kernrepro.cases]
# while = {}
# for = { args = ["for"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "intel", mode = ["device", "compile"] }
# match = 'Coalesce\.cpp.*Assertion .*"Expected a scf::ForOp"'
# ///
"""Adds up the tiles of a tall matrix.

The pass follows a block pointer back to where it was made, and takes every loop for a `for` loop.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "xpu")
CASE = sys.argv[1] if sys.argv[1:] else "while"


@triton.jit
def add_tiles(x_ptr, out_ptr, rows, WHILE: tl.constexpr):
    tile = tl.make_block_ptr(x_ptr, (rows, 16), (16, 1), (0, 0), (16, 16), (1, 0))
    total = tl.zeros((16, 16), tl.float32)
    if WHILE:
        done = 0
        while done < rows:
            total += tl.load(tile)
            tile = tl.advance(tile, (16, 0))
            done += 16
    else:
        for _ in range(0, rows, 16):
            total += tl.load(tile)
            tile = tl.advance(tile, (16, 0))
    i = tl.arange(0, 16)
    tl.store(out_ptr + i[:, None] * 16 + i[None, :], total)


x = torch.arange(768.0).reshape(3, 16, 16)
out = torch.full((16, 16), torch.nan, device=DEVICE)
add_tiles[(1,)](x.to(DEVICE), out, 48, WHILE=CASE == "while")
torch.testing.assert_close(out.cpu(), x.sum(0))
