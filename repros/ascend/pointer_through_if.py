# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "Pointers that leave an if reach unreachable code in triton-ascend's pointer analysis"
# url = "https://github.com/triton-lang/triton-ascend/issues/148"
# requires = { vendor = "ascend" }
#
# [tool.kernrepro.cases]
# pointers = {}
# stride = { args = ["stride"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "ascend", mode = ["device", "compile"] }
# raises = "MLIRCompilationError"
# match = ['^%\d+ = "scf\.if"', 'UNREACHABLE executed at .*BlockPtrAnalysis\.cpp']
# ///
"""Reads every element or every second one, and records which.

The analysis of pointers has no case for the result of an `if`. Choosing the stride in the `if` compiles.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")
CASE = sys.argv[1] if sys.argv[1:] else "pointers"


@triton.jit
def sample(x_ptr, out_ptr, thinned_ptr, size, POINTERS: tl.constexpr):
    i = tl.arange(0, 64)
    if POINTERS:
        if size > 64:
            sources = x_ptr + 2 * i
            tl.store(thinned_ptr, 1)
        else:
            sources = x_ptr + i
    else:
        stride = 1
        if size > 64:
            stride = 2
            tl.store(thinned_ptr, 1)
        sources = x_ptr + stride * i
    tl.store(out_ptr + i, tl.load(sources))


x = torch.arange(128.0)
out = torch.full((64,), torch.nan, device=DEVICE)
thinned = torch.zeros(1, dtype=torch.int32, device=DEVICE)
sample[(1,)](x.to(DEVICE), out, thinned, 128, POINTERS=CASE == "pointers")
torch.testing.assert_close(out.cpu(), x[::2])
assert thinned.item() == 1
