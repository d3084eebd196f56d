# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "A loop that carries the magnitude of a sum trips an assertion in OptimizeThreadLocality"
# url = "https://github.com/triton-lang/triton/issues/11631"
# requires = { vendor = ["nvidia", "amd"] }
#
# [tool.kernrepro.cases]
# magnitude = {}
# plain = { args = ["plain"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = ["device", "compile"] }
# match = 'OptimizeThreadLocality\.cpp.*Assertion `oldUpdate->getNumOperands\(\) == 2'
# fixed = { triton = ">=3.9" }
# ///
"""Keeps the magnitudes of the last tile's row sums.

The pass takes any operation between a reduction and the end of the loop for an accumulation with two operands.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "magnitude"


@triton.jit
def last_sums(x_ptr, out_ptr, TILES: tl.constexpr, MAGNITUDE: tl.constexpr):
    rows, columns = tl.arange(0, 16), tl.arange(0, 256)
    kept = tl.zeros((16,), tl.float32)
    for tile in range(TILES):
        sums = tl.sum(tl.load(x_ptr + (tile * 16 + rows[:, None]) * 256 + columns[None, :]), axis=1)
        kept = tl.abs(sums) if MAGNITUDE else sums
    tl.store(out_ptr + rows, kept)


x = -(torch.arange(8192.0).reshape(2, 16, 256) % 7)
out = torch.full((16,), torch.nan, device=DEVICE)
last_sums[(1,)](x.to(DEVICE), out, TILES=2, MAGNITUDE=CASE == "magnitude")
torch.testing.assert_close(out.cpu(), x[-1].sum(1) * (-1 if CASE == "magnitude" else 1))
