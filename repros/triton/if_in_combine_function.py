# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "An if in the combining function of a reduction builds invalid IR"
# requires = { vendor = ["nvidia", "amd"] }
#
# [tool.kernrepro.cases]
# if = {}
# where = { args = ["where"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = ["device", "compile"] }
# raises = "RuntimeError"
# match = "'tt\\.reduce' op expects region #0 to have 0 or 1 blocks"
# ///
"""Finds the value of the greatest magnitude, with its sign.

The `if` is lowered to branches while it is still inside the reduction, whose body must be one block.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "if"


@triton.jit
def greater_with_if(a, b):
    if a * b < 0:
        keep_a = (a + b) * a > 0
    else:
        keep_a = tl.abs(a) > tl.abs(b)
    return tl.where(keep_a, a, b)


@triton.jit
def greater_with_where(a, b):
    return tl.where(tl.abs(a) > tl.abs(b), a, b)


@triton.jit
def peak(x_ptr, out_ptr, IF: tl.constexpr):
    x = tl.load(x_ptr + tl.arange(0, 64))
    if IF:
        tl.store(out_ptr, tl.reduce(x, 0, greater_with_if))
    else:
        tl.store(out_ptr, tl.reduce(x, 0, greater_with_where))


out = torch.full((1,), torch.nan, device=DEVICE)
peak[(1,)](torch.arange(-40.0, 24.0).to(DEVICE), out, IF=CASE == "if")
assert out.item() == -40
