# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "Summing a broadcast product of float32 tiles silently rounds them to tf32"
# url = "https://github.com/triton-lang/triton/pull/9831"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# broadcast = {}
# ieee_dot = { args = ["ieee_dot"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia" }
# raises = "AssertionError"
# match = '^4097 times 1: 4096\.0$'
# ///
"""Multiplies a matrix by the identity, without `tl.dot`.

The compiler rewrites the sum as a dot, and allows that dot to keep only 11 bits of each input.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "broadcast"


@triton.jit
def product(a_ptr, b_ptr, out_ptr, BROADCAST: tl.constexpr):
    tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    a, b = tl.load(a_ptr + tile), tl.load(b_ptr + tile)
    if BROADCAST:
        tl.store(out_ptr + tile, tl.sum(a[:, :, None] * b[None, :, :], axis=1))
    else:
        tl.store(out_ptr + tile, tl.dot(a, b, input_precision="ieee"))


a = torch.full((16, 16), 4097.0)
out = torch.full((16, 16), torch.nan, device=DEVICE)
product[(1,)](a.to(DEVICE), torch.eye(16, device=DEVICE), out, BROADCAST=CASE == "broadcast")
print("4097 times 1:", out[0, 0].item())
torch.testing.assert_close(out.cpu(), a, rtol=0, atol=0)
