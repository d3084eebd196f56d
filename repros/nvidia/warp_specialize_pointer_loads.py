# /// script
# dependencies = ["torch", "triton>=3.4"]
#
# [tool.kernrepro]
# title = "A warp-specialised product that loads through pointers does not compile for Hopper"
# url = "https://github.com/triton-lang/triton/issues/9728"
# requires = { vendor = "nvidia", arch = "90" }
#
# [tool.kernrepro.cases]
# specialized = {}
# plain = { args = ["plain"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia", mode = ["device", "compile"] }
# raises = "RuntimeError"
# match = 'unsupported load type for producer commit|WSLowerToken\.cpp.*processProducerCommitOp'
# ///
"""Multiplies two matrices, one slice of the inner dimension at a time.

Hopper's warp specialisation hands the loads to a producer, and can signal their end only for tensor descriptors. It
fails instead of leaving the loop alone.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "specialized"


@triton.jit
def product(a_ptr, b_ptr, out_ptr, slices, SPECIALIZE: tl.constexpr):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for at in tl.range(0, slices, warp_specialize=SPECIALIZE):
        total = tl.dot(tl.load(a_ptr + at * 4096 + tile), tl.load(b_ptr + at * 4096 + tile), total)
    tl.store(out_ptr + tile, total)


both = torch.arange(6 * 4096.0).reshape(2, 3, 64, 64) % 5
out = torch.full((64, 64), torch.nan, device=DEVICE)
product[(1,)](*both.half().to(DEVICE), out, 3, SPECIALIZE=CASE == "specialized")
torch.testing.assert_close(out.cpu(), (both[0] @ both[1]).sum(0))
