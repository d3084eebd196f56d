# /// script
# dependencies = ["torch", "triton>=3.2", "numpy"]
#
# [tool.kernrepro]
# title = "The interpreter truncates float32 to bfloat16 where tl.cast rounds to nearest"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [tool.kernrepro.cases]
# default = {}
# float16 = { args = ["--float16"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = "interpret" }
# raises = "AssertionError"
# match = '^narrowed to \[1\.0, 0\.99609375, 3\.125, 255\.0\]$'
# ///
"""The interpreter passes no rounding mode to its conversion to bfloat16. None of these values is a tie."""

import os
import sys

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cpu")


@triton.jit
def narrow(x_ptr, out_ptr):
    offsets = tl.arange(0, 4)
    tl.store(out_ptr + offsets, tl.load(x_ptr + offsets).to(out_ptr.dtype.element_ty))


dtype = torch.float16 if "--float16" in sys.argv else torch.bfloat16
x = torch.tensor([1.007, 0.999, 3.14, 255.9])
out = torch.full((4,), torch.nan, dtype=dtype, device=device)
narrow[(1,)](x.to(device), out)
print("narrowed to", out.tolist())
assert out.tolist() == x.to(dtype).tolist()
