# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "In triton-ascend, arithmetic on tl.cdiv of two constants gives NotImplemented"
# requires = { vendor = "ascend" }
#
# [tool.kernrepro.cases]
# cdiv = {}
# spelled_out = { args = ["spelled_out"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "ascend", mode = ["device", "compile"] }
# raises = "CompilationError"
# match = "cannot convert NotImplemented of type <class 'NotImplementedType'> to tensor"
# ///
"""Stores the index of a row's last tile.

triton-ascend's `tl.cdiv` returns a plain int for two constants. The front end then calls `int.__sub__` with a constexpr,
and takes the `NotImplemented` that it gets for the result.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")


@triton.jit
def last_tile(out_ptr, WIDTH: tl.constexpr, TILE: tl.constexpr, SPELLED_OUT: tl.constexpr):
    if SPELLED_OUT:
        tl.store(out_ptr, (WIDTH + TILE - 1) // TILE - 1)
    else:
        tl.store(out_ptr, tl.cdiv(WIDTH, TILE) - 1)


out = torch.full((1,), -1, dtype=torch.int32, device=DEVICE)
last_tile[(1,)](out, WIDTH=100, TILE=32, SPELLED_OUT="spelled_out" in sys.argv[1:])
assert out.item() == 3
