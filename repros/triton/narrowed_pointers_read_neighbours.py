# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "Pointers that are cast to a narrower type are still taken for contiguous"
# url = "https://github.com/triton-lang/triton/pull/11314"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# block = {}
# base = { args = ["base"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia" }
# raises = "AssertionError"
# match = '^low halves: \[1, 0, 2, 0\]$'
# ///
"""Reads the low half of each 32-bit integer.

After the cast the pointers lie two elements apart. The load is vectorised as if they were neighbours, and so reads
the high halves too.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "block"


@triton.jit
def low_halves(x_ptr, out_ptr, BLOCK: tl.constexpr):
    i = tl.arange(0, 1024)
    if BLOCK:
        halves = (x_ptr + i).to(tl.pointer_type(tl.int16))
    else:
        halves = x_ptr.to(tl.pointer_type(tl.int16)) + 2 * i
    tl.store(out_ptr + i, tl.load(halves))


x = torch.arange(1, 1025, dtype=torch.int32)
out = torch.zeros(1024, dtype=torch.int16, device=DEVICE)
low_halves[(1,)](x.to(DEVICE), out, BLOCK=CASE == "block")
print("low halves:", out[:4].tolist())
torch.testing.assert_close(out.cpu(), x.short())
