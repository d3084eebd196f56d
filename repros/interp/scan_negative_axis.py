# /// script
# dependencies = ["torch", "triton>=3.2", "numpy"]
#
# [tool.kernrepro]
# title = "The interpreter's tl.associative_scan along axis -1 returns its input"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [tool.kernrepro.cases]
# default = {}
# positive = { args = ["--positive"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = "interpret" }
# raises = "AssertionError"
# match = '^running sums \[\[1, 2, 3, 4\], \[5, 6, 7, 8\]\]$'
# ///
"""The interpreter never turns a negative axis into a positive one, so its scan finds no previous element."""

import os
import sys

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cpu")


@triton.jit
def add(left, right):
    return left + right


@triton.jit
def running_sum(x_ptr, out_ptr, AXIS: tl.constexpr):
    tile = tl.arange(0, 2)[:, None] * 4 + tl.arange(0, 4)[None, :]
    tl.store(out_ptr + tile, tl.associative_scan(tl.load(x_ptr + tile), AXIS, add))


x = torch.arange(1, 9, dtype=torch.int32, device=device).reshape(2, 4)
out = torch.zeros_like(x)
running_sum[(1,)](x, out, AXIS=1 if "--positive" in sys.argv else -1)
print("running sums", out.tolist())
assert out.tolist() == [[1, 3, 6, 10], [5, 11, 18, 26]]
