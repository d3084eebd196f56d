# /// script
# dependencies = ["torch", "triton>=3.2", "numpy"]
#
# [tool.kernrepro]
# title = "In the interpreter, Python's max of two blocks returns the second block"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [tool.kernrepro.cases]
# default = {}
# maximum = { args = ["--maximum"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = "interpret" }
# raises = "AssertionError"
# match = '^larger of x and -x \[-1, 2, -3, 4\]$'
# ///
"""The compiler turns max into tl.maximum. The interpreter leaves it to Python, and takes any block for true."""

import os
import sys

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cpu")


@triton.jit
def magnitude(x_ptr, out_ptr, BUILTIN: tl.constexpr):
    offsets = tl.arange(0, 4)
    x = tl.load(x_ptr + offsets)
    tl.store(out_ptr + offsets, max(x, -x) if BUILTIN else tl.maximum(x, -x))


x = torch.tensor([1, -2, 3, -4], dtype=torch.int32, device=device)
out = torch.zeros_like(x)
magnitude[(1,)](x, out, BUILTIN="--maximum" not in sys.argv)
print("larger of x and -x", out.tolist())
assert out.tolist() == [1, 2, 3, 4]
