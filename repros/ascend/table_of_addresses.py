# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "A load through a vector of addresses builds an invalid tensor.extract on Ascend"
# requires = { vendor = "ascend" }
#
# [tool.kernrepro.cases]
# vector = {}
# one_by_one = { args = ["one_by_one"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "ascend", mode = ["device", "compile"] }
# raises = "MLIRCompilationError"
# match = "'tensor\\.extract' op incorrect number of indices for extract_element"
# ///
"""Reads one element from each address in a table.

The loop that triton-ascend writes for the scattered load takes a pointer from the vector without an index. Casting
one address at a time compiles.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")
CASE = sys.argv[1] if sys.argv[1:] else "vector"


@triton.jit
def collect(table_ptr, out_ptr, VECTOR: tl.constexpr):
    if VECTOR:
        i = tl.arange(0, 16)
        tl.store(out_ptr + i, tl.load(tl.load(table_ptr + i).to(tl.pointer_type(tl.float32))))
    else:
        for i in range(16):
            tl.store(out_ptr + i, tl.load(tl.load(table_ptr + i).to(tl.pointer_type(tl.float32))))


x = torch.arange(16.0).to(DEVICE)
table = torch.tensor([x.data_ptr() + 4 * i for i in reversed(range(16))], device=DEVICE)
out = torch.full((16,), torch.nan, device=DEVICE)
collect[(1,)](table, out, VECTOR=CASE == "vector")
torch.testing.assert_close(out.cpu(), x.cpu().flip(0))
