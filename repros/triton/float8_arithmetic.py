# /// script
# dependencies = ["torch", "triton>=3.2"]
#
# [tool.kernrepro]
# title = "Adding two float8 blocks passes the front end and builds invalid LLVM IR"
# url = "https://github.com/triton-lang/triton/issues/11898"
# requires = { vendor = ["nvidia", "amd"] }
#
# [tool.kernrepro.cases]
# float8 = {}
# widened = { args = ["widened"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = ["device", "compile"] }
# raises = "RuntimeError"
# match = "'llvm\\.fadd' op operand #0 must be floating point LLVM type.*but got 'i8'"
# ///
"""Doubles a vector of float8 values.

Two operands of one float8 type are not promoted, and the lowering adds them as the 8-bit integers that hold them.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "float8"


@triton.jit
def double(x_ptr, out_ptr, WIDEN: tl.constexpr):
    i = tl.arange(0, 64)
    x = tl.load(x_ptr + i)
    if WIDEN:
        x = x.to(tl.float16)
    tl.store(out_ptr + i, x + x)


x = torch.arange(64.0) % 8
out = torch.full((64,), torch.nan, device=DEVICE)
double[(1,)](x.to(torch.float8_e5m2).to(DEVICE), out, WIDEN=CASE == "widened")
torch.testing.assert_close(out.cpu(), 2 * x)
