# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "Casting a vector of pointers to integers builds an invalid index_cast on Ascend"
# requires = { vendor = "ascend" }
#
# [tool.kernrepro.cases]
# vector = {}
# base = { args = ["base"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "ascend", mode = ["device", "compile"] }
# raises = "MLIRCompilationError"
# match = "'arith\\.index_cast' op failed to verify that input and output have the same tensor dimensions"
# ///
"""Writes the address of each element into a table.

The conversion of `tt.ptr_to_int` takes its operand for one pointer. Casting the base alone compiles.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")
CASE = sys.argv[1] if sys.argv[1:] else "vector"


@triton.jit
def addresses(x_ptr, table_ptr, VECTOR: tl.constexpr):
    i = tl.arange(0, 16)
    if VECTOR:
        tl.store(table_ptr + i, (x_ptr + i).to(tl.int64))
    else:
        tl.store(table_ptr + i, x_ptr.to(tl.int64) + 4 * i)


x = torch.zeros(16, device=DEVICE)
table = torch.zeros(16, dtype=torch.int64, device=DEVICE)
addresses[(1,)](x, table, VECTOR=CASE == "vector")
torch.testing.assert_close(table.cpu(), x.data_ptr() + 4 * torch.arange(16))
