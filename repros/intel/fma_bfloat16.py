# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "tl.fma of bfloat16 values ends the process in Intel's translation to SPIR-V"
# requires = { vendor = "intel" }
#
# [tool.kernrepro.cases]
# bfloat16 = {}
# float16 = { args = ["float16"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "intel", mode = ["device", "compile"] }
# match = 'InvalidFunctionCall: Unexpected llvm intrinsic:\s+llvm\.fma\.bf16'
# ///
"""Computes x * x + x in one operation.

The translator does not know the intrinsic `llvm.fma.bf16`, and exits with no Python exception.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "xpu")
CASE = sys.argv[1] if sys.argv[1:] else "bfloat16"


@triton.jit
def square_plus(x_ptr, out_ptr):
    i = tl.arange(0, 64)
    x = tl.load(x_ptr + i)
    tl.store(out_ptr + i, tl.fma(x, x, x))


x = torch.arange(64.0) % 8
out = torch.full((64,), torch.nan, device=DEVICE)
square_plus[(1,)](x.to(getattr(torch, CASE)).to(DEVICE), out)
torch.testing.assert_close(out.cpu(), x * x + x)
