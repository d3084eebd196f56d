# /// script
# dependencies = ["torch", "triton>=3.5"]
#
# [tool.kernrepro]
# title = "tl.atomic_cas of floating-point values does not compile on AMD"
# url = "https://github.com/triton-lang/triton/pull/9116"
# requires = { vendor = "amd" }
#
# [tool.kernrepro.cases]
# float32 = {}
# int32 = { args = ["int32"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "amd", mode = ["device", "compile"] }
# raises = "RuntimeError"
# match = "'llvm\\.cmpxchg' op"
# fixed = { triton = ">=3.7" }
# ///
"""Replaces a zero with a one.

The lowering hands the floats to LLVM's `cmpxchg`, which takes only integers and pointers.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "float32"


@triton.jit
def replace(cell_ptr, values_ptr):
    tl.atomic_cas(cell_ptr, tl.load(values_ptr), tl.load(values_ptr + 1))


cell, values = torch.zeros(1, device=DEVICE), torch.tensor([0.0, 1.0], device=DEVICE)
replace[(1,)](cell.view(getattr(torch, CASE)), values.view(getattr(torch, CASE)))
assert cell.item() == 1
