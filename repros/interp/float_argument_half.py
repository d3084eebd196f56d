# /// script
# dependencies = ["torch", "triton>=3.2", "numpy"]
#
# [tool.kernrepro]
# title = "The interpreter multiplies float16 by a float argument in float16, not float32"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [tool.kernrepro.cases]
# default = {}
# cast = { args = ["--cast"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = "interpret" }
# raises = "AssertionError"
# match = '^scaled by an argument \[inf, inf\]$'
# ///
"""A float argument is a float32 scalar. The interpreter leaves it a Python float, which promotes like a literal."""

import os
import sys

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cpu")


@triton.jit
def scale(x_ptr, out_ptr, factor, CAST: tl.constexpr):
    offsets = tl.arange(0, 2)
    x = tl.load(x_ptr + offsets)
    if CAST:
        x = x.to(tl.float32)
    tl.store(out_ptr + offsets, x * factor)


x = torch.tensor([1000, 2000], dtype=torch.float16, device=device)
out = torch.full((2,), torch.nan, device=device)
scale[(1,)](x, out, 100.0, CAST="--cast" in sys.argv)
print("scaled by an argument", out.tolist())
assert out.tolist() == [100_000, 200_000]
