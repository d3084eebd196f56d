# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "An accumulator of sums that the loop also stores reads as zero until the loop ends"
# url = "https://github.com/triton-lang/triton/issues/11836"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# before = {}
# after = { args = ["after"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia" }
# raises = "AssertionError"
# match = '^running totals: \[0\.0, 0\.0, 0\.0\]$'
# ///
"""Writes down the total of each row before each tile is added to it.

`TritonGPUOptimizeThreadLocality` gives the loop a new accumulator, and leaves other readers with the old one, which
no longer changes.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "before"


@triton.jit
def running_totals(x_ptr, out_ptr, BEFORE: tl.constexpr):
    rows, columns = tl.arange(0, 16), tl.arange(0, 256)
    total = tl.zeros((16,), tl.float32)
    for tile in range(3):
        if BEFORE:
            tl.store(out_ptr + tile * 16 + rows, total)
        total += tl.sum(tl.load(x_ptr + (tile * 16 + rows[:, None]) * 256 + columns[None, :]), axis=1)
        if not BEFORE:
            tl.store(out_ptr + (tile + 1) * 16 + rows, total)
    tl.store(out_ptr + 3 * 16 + rows, total)


out = torch.zeros(4, 16, device=DEVICE)
running_totals[(1,)](torch.ones(3, 16, 256, device=DEVICE), out, BEFORE=CASE == "before")
print("running totals:", out[:3, 0].tolist())
torch.testing.assert_close(out.cpu(), 256 * torch.arange(4.0)[:, None].expand(4, 16))
