# /// script
# dependencies = ["torch", "triton>=3.3"]
#
# [tool.kernrepro]
# title = "tl.gather from a small tile with several warps trips an assertion"
# url = "https://github.com/triton-lang/triton/issues/11600"
# requires = { vendor = ["nvidia", "amd"] }
#
# [tool.kernrepro.cases]
# four_warps = {}
# one_warp = { args = ["one_warp"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = ["device", "compile"] }
# match = 'OptimizeThreadLocality\.cpp.*Assertion `GatherLoweringHelper\(op\)\.isWarpLocal\(\)'
# fixed = { triton = ">=3.9" }
# ///
"""Looks up 32 values in each row of two.

The pass that picks a layout for the gather spreads warps along the gathered axis, and then asserts that it has not.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "four_warps"


@triton.jit
def look_up(table_ptr, keys_ptr, out_ptr):
    rows = tl.arange(0, 8)[:, None]
    table = tl.load(table_ptr + rows * 2 + tl.arange(0, 2)[None, :])
    tile = rows * 32 + tl.arange(0, 32)[None, :]
    tl.store(out_ptr + tile, tl.gather(table, tl.load(keys_ptr + tile), 1))


table, keys = torch.arange(16.0).reshape(8, 2), torch.arange(256).reshape(8, 32) % 3 % 2
out = torch.full((8, 32), torch.nan, device=DEVICE)
look_up[(1,)](table.to(DEVICE), keys.int().to(DEVICE), out, num_warps=4 if CASE == "four_warps" else 1)
torch.testing.assert_close(out.cpu(), table.gather(1, keys))
