# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "A return inside two nested ifs aborts triton-ascend's conversion to Linalg"
# url = "https://github.com/flagos-ai/FlagTree/issues/1241"
# requires = { vendor = "ascend" }
#
# [tool.kernrepro.cases]
# nested = {}
# flat = { args = ["flat"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "ascend", mode = ["device", "compile"] }
# raises = "MLIRCompilationError"
# match = 'mlir::BlockOperand\]: Assertion `use_empty\(\)'
# ///
"""Copies a vector, and keeps a second copy unless the kernel is told to stop.

`triton-adapter-opt` destroys a block that a branch still leads to. The same condition in one `if` compiles.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")
CASE = sys.argv[1] if sys.argv[1:] else "nested"


@triton.jit
def copy(x_ptr, spare_ptr, out_ptr, keep, stop, NESTED: tl.constexpr):
    i = tl.arange(0, 64)
    x = tl.load(x_ptr + i)
    if NESTED:
        if keep > 0:
            if stop > 0:
                return
            tl.store(spare_ptr + i, x)
    else:
        if (keep > 0) & (stop > 0):
            return
        if keep > 0:
            tl.store(spare_ptr + i, x)
    tl.store(out_ptr + i, x)


x = torch.arange(64.0)
spare, out = (torch.full((64,), torch.nan, device=DEVICE) for _ in range(2))
copy[(1,)](x.to(DEVICE), spare, out, 2, 0, NESTED=CASE == "nested")
torch.testing.assert_close(spare.cpu(), x)
torch.testing.assert_close(out.cpu(), x)
