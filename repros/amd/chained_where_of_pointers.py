# /// script
# dependencies = ["torch", "triton>=3.8"]
#
# [tool.kernrepro]
# title = "Two chained tl.where of pointers build an invalid addptr on AMD"
# url = "https://github.com/triton-lang/triton/pull/10804"
# requires = { vendor = "amd" }
#
# [tool.kernrepro.cases]
# three = {}
# two = { args = ["two"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "amd", mode = ["device", "compile"] }
# raises = "RuntimeError"
# match = "'tt\\.addptr' op failed to verify that result type matches ptr type"
# fixed = { triton = ">=3.9" }
# ///
"""Takes each row of a tile from one of three buffers.

When only one side of a choice has been split into a base and offsets, `TritonAMDGPUCanonicalizePointers` adds the
block of offsets to the scalar base.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "three"


@triton.jit
def mix_rows(a_ptr, b_ptr, c_ptr, out_ptr, THREE: tl.constexpr):
    i = tl.arange(0, 16)
    rows = tl.where(i == 1, b_ptr, a_ptr)
    if THREE:
        rows = tl.where(i == 2, c_ptr, rows)
    tl.store(out_ptr + i[:, None] * 16 + i[None, :], tl.load(rows[:, None] + i[None, :]))


buffers = torch.arange(48.0).reshape(3, 16)
out = torch.full((16, 16), torch.nan, device=DEVICE)
mix_rows[(1,)](*buffers.to(DEVICE), out, THREE=CASE == "three")
torch.testing.assert_close(out.cpu(), buffers[[0, 1, 2 if CASE == "three" else 0] + [0] * 13])
