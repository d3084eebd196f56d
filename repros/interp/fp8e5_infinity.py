# /// script
# dependencies = ["torch", "triton>=3.2", "numpy"]
#
# [tool.kernrepro]
# title = "The interpreter widens a float8e5 infinity to 65536"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [tool.kernrepro.cases]
# default = {}
# finite = { args = ["--finite"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = "interpret" }
# raises = "AssertionError"
# match = '^widened to \[65536\.0, -65536\.0\]$'
# ///
"""The interpreter widens an exponent of all ones like any other, so infinities and NaNs become numbers."""

import math
import os
import sys

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cpu")


@triton.jit
def widen(x_ptr, out_ptr):
    offsets = tl.arange(0, 2)
    tl.store(out_ptr + offsets, tl.load(x_ptr + offsets).to(tl.float32))


limit = 57344.0 if "--finite" in sys.argv else math.inf
x = torch.tensor([limit, -limit]).to(torch.float8_e5m2)
out = torch.full((2,), torch.nan, device=device)
widen[(1,)](x.to(device), out)
print("widened to", out.tolist())
assert out.tolist() == [limit, -limit]
