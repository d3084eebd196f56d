# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "tl.div_rn of two scalars aborts triton-ascend's conversion to Linalg"
# requires = { vendor = "ascend" }
#
# [tool.kernrepro.cases]
# scalars = {}
# blocks = { args = ["blocks"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "ascend", mode = ["device", "compile"] }
# raises = "MLIRCompilationError"
# match = 'attempting to construct a TypeRange with null types'
# ///
"""Divides two numbers with IEEE rounding.

The conversion builds an operation whose result type is null. A block of one element compiles.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")
CASE = sys.argv[1] if sys.argv[1:] else "scalars"


@triton.jit
def ratio(x_ptr, out_ptr, SCALARS: tl.constexpr):
    at = 0 if SCALARS else tl.arange(0, 1)
    tl.store(out_ptr + at, tl.div_rn(tl.load(x_ptr + at), tl.load(x_ptr + 1 + at)))


out = torch.full((1,), torch.nan, device=DEVICE)
ratio[(1,)](torch.tensor([3.0, 4.0], device=DEVICE), out, SCALARS=CASE == "scalars")
torch.testing.assert_close(out.cpu(), torch.tensor([0.75]))
