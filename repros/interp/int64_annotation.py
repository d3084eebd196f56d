# /// script
# dependencies = ["torch", "triton>=3.2", "numpy"]
#
# [tool.kernrepro]
# title = "The interpreter ignores tl.int64 on a kernel's parameter"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [tool.kernrepro.cases]
# default = {}
# cast = { args = ["--cast"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = "interpret" }
# raises = "AssertionError"
# match = '^offset of the row 1410065408$'
# ///
"""The annotation is the usual guard against 32-bit offsets. The interpreter takes the type from the value."""

import os
import sys

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cpu")


@triton.jit
def row_offset(out_ptr, row, stride: tl.int64, CAST: tl.constexpr):
    if CAST:
        stride = stride.to(tl.int64)
    tl.store(out_ptr, row * stride)


out = torch.zeros(1, dtype=torch.int64, device=device)
row_offset[(1,)](out, 100_000, 100_000, CAST="--cast" in sys.argv)
print("offset of the row", out.item())
assert out.item() == 10**10
