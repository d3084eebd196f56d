# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "Summing a broadcast product of float16 tiles is rewritten into invalid IR"
# url = "https://github.com/triton-lang/triton/pull/11164"
# requires = { vendor = ["nvidia", "amd"] }
#
# [tool.kernrepro.cases]
# float16 = {}
# float32 = { args = ["float32"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = ["device", "compile"] }
# match = "'tt\\.splat' op requires the same element type|expected float attribute type to equal element type"
# ///
"""Multiplies two matrices without `tl.dot`.

The compiler recognises the product and rewrites it as a dot, whose accumulator it fills with a float32 zero
whatever the type.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "float16"


@triton.jit
def product(a_ptr, b_ptr, out_ptr):
    tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    a, b = tl.load(a_ptr + tile), tl.load(b_ptr + tile)
    tl.store(out_ptr + tile, tl.sum(a[:, :, None] * b[None, :, :], axis=1))


both = torch.arange(512.0).reshape(2, 16, 16) % 5
out = torch.full((16, 16), torch.nan, device=DEVICE)
product[(1,)](*both.to(getattr(torch, CASE)).to(DEVICE), out)
torch.testing.assert_close(out.cpu(), both[0] @ both[1])
