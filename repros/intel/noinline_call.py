# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "A call to a noinline function gets arguments of the wrong types on Intel"
# requires = { vendor = "intel" }
#
# [tool.kernrepro.cases]
# noinline = {}
# inline = { args = ["inline"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "intel", mode = ["device", "compile"] }
# match = "'llvm\\.call' op operand type mismatch for operand \\d+: 'i32' != '!llvm\\.ptr<1>'"
# ///
"""Stores a number through a helper function.

The lowering adds hidden arguments to the function and to the call, and the two lists differ.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "xpu")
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
