# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "A mask that compares with the loop counter trips an assertion in Intel's removal of masks"
# url = "https://github.com/intel/intel-xpu-backend-for-triton/issues/4556"
# requires = { vendor = "intel" }
#
# [tool.kernrepro.cases]
# mask = {}
# where = { args = ["where"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "intel", mode = ["device", "compile"] }
# match = 'getFinalValue.*Assertion .*"Unexpected .initArgIdx. value"'
# ///
"""Adds up the part of each row that lies below the diagonal.

The pass that removes masks takes the loop's counter for one of its carried variables.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "xpu")
CASE = sys.argv[1] if sys.argv[1:] else "mask"


@triton.jit
def lower_sums(x_ptr, out_ptr, size, MASK: tl.constexpr):
    i = tl.arange(0, 64)
    total = tl.zeros((64,), tl.float32)
    for row in range(tl.cdiv(size, 64)):
        if MASK:
            total += tl.load(x_ptr + row * 64 + i, mask=i < row, other=0.0)
        else:
            total += tl.where(i < row, tl.load(x_ptr + row * 64 + i), 0.0)
    tl.store(out_ptr + i, total)


x = torch.arange(512.0).reshape(8, 64)
out = torch.full((64,), torch.nan, device=DEVICE)
lower_sums[(1,)](x.to(DEVICE), out, x.numel(), MASK=CASE == "mask")
torch.testing.assert_close(out.cpu(), x.tril(-1).sum(0))
