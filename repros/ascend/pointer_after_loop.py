# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "Pointers that a loop advances cannot be used after the loop on Ascend"
# requires = { vendor = "ascend" }
#
# [tool.kernrepro.cases]
# stepped = {}
# computed = { args = ["computed"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "ascend", mode = ["device", "compile"] }
# raises = "MLIRCompilationError"
# match = "unresolved materialization from \\(\\) to 'tensor<\\d+xi64>' that remained live"
# ///
"""Steps over some rows and reads the next one.

The conversion to Linalg erases the offsets that the loop starts from, although the loop still needs them.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")
CASE = sys.argv[1] if sys.argv[1:] else "stepped"


@triton.jit
def read_row(x_ptr, out_ptr, skipped, STEPPED: tl.constexpr):
    i = tl.arange(0, 64)
    row = x_ptr + i
    if STEPPED:
        for _ in range(skipped):
            row += 64
    else:
        row += 64 * skipped
    tl.store(out_ptr + i, tl.load(row))


x = torch.arange(256.0).reshape(4, 64)
out = torch.full((64,), torch.nan, device=DEVICE)
read_row[(1,)](x.to(DEVICE), out, 3, STEPPED=CASE == "stepped")
torch.testing.assert_close(out.cpu(), x[3])
