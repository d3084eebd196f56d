# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "Masked stores to even and odd elements trip an assertion in Ascend's interleave optimisation"
# requires = { vendor = "ascend" }
#
# [tool.kernrepro.cases]
# masked = {}
# unmasked = { args = ["unmasked"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "ascend", mode = ["device", "compile"] }
# raises = "MLIRCompilationError"
# match = 'InterleaveOptimization\.cpp.*Assertion `llvm::isa<Attribute>\(extractSizes'
# ///
"""Weaves real and imaginary parts into one vector.

triton-ascend merges the two stores into one, and asserts that the mask's length is a constant.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")
CASE = sys.argv[1] if sys.argv[1:] else "masked"


@triton.jit
def weave(real_ptr, imaginary_ptr, out_ptr, size, MASKED: tl.constexpr):
    i = tl.arange(0, 64)
    inside = i < size if MASKED else None
    tl.store(out_ptr + 2 * i, tl.load(real_ptr + i), mask=inside)
    tl.store(out_ptr + 2 * i + 1, tl.load(imaginary_ptr + i), mask=inside)


parts = torch.arange(128.0).reshape(2, 64)
real, imaginary = parts.to(DEVICE)
out = torch.full((64, 2), torch.nan, device=DEVICE)
weave[(1,)](real, imaginary, out, 64, MASKED=CASE == "masked")
torch.testing.assert_close(out.cpu(), parts.T)
