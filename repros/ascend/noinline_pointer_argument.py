# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "A call that passes a pointer to a noinline function does not compile on Ascend"
# requires = { vendor = "ascend" }
#
# [tool.kernrepro.cases]
# noinline = {}
# inline = { args = ["inline"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "ascend", mode = ["device", "compile"] }
# raises = "MLIRCompilationError"
# match = ['unresolved materialization from \(.memref', 'see existing live user here: tt\.call']
# ///
"""Stores a number through a helper function.

The conversion to Linalg turns the kernel's pointers into memrefs, and leaves the `tt.call` that takes one as it
was.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")
CASE = sys.argv[1] if sys.argv[1:] else "noinline"


@triton.jit(noinline=CASE == "noinline")
def put(out_ptr, value):
    tl.store(out_ptr, value)


@triton.jit
def put_double(out_ptr, value):
    put(out_ptr, 2 * value)


out = torch.zeros(1, dtype=torch.int32, device=DEVICE)
put_double[(1,)](out, 21)
assert out.item() == 42
