# /// script
# dependencies = ["torch", "triton>=3.5"]
#
# [tool.kernrepro]
# title = "tl.dot of two different float8 types does not compile for RDNA 4"
# url = "https://github.com/triton-lang/triton/pull/9581"
# requires = { vendor = "amd", arch = "gfx120*" }
#
# [tool.kernrepro.cases]
# mixed = {}
# same = { args = ["same"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "amd", mode = ["device", "compile"], arch = "gfx120*" }
# raises = "RuntimeError"
# match = "Unsupported conversion from '?f8E4M3FN'? to '?f8E5M2"
# fixed = { triton = ">=3.7" }
# ///
"""Multiplies an e4m3 matrix by an e5m2 one.

The hardware has an instruction for this. The compiler instead converts one operand to the other's type, which it
cannot lower.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "mixed"


@triton.jit
def product(a_ptr, b_ptr, out_ptr):
    tile = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(out_ptr + tile, tl.dot(tl.load(a_ptr + tile), tl.load(b_ptr + tile)))


a, b = torch.arange(2048.0).reshape(2, 32, 32) % 5
left = torch.float8_e4m3fn if CASE == "mixed" else torch.float8_e5m2
out = torch.full((32, 32), torch.nan, device=DEVICE)
product[(1,)](a.to(left).to(DEVICE), b.to(torch.float8_e5m2).to(DEVICE), out)
torch.testing.assert_close(out.cpu(), a @ b)
