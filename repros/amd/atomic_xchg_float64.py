# /// script
# dependencies = ["torch", "triton>=3.9"]
#
# [tool.kernrepro]
# title = "tl.atomic_xchg of float64 values aborts LLVM on AMD"
# url = "https://github.com/triton-lang/triton/pull/11904"
# requires = { vendor = "amd", arch = ["gfx942", "gfx950"] }
#
# [tool.kernrepro.cases]
# float64 = {}
# int64 = { args = ["int64"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "amd", mode = ["device", "compile"], arch = ["gfx942", "gfx950"] }
# signal = "SIGABRT"
# match = 'Cannot select: .*f64,ch = \S*BUFFER_ATOMIC_SWAP'
# ///
"""Exchanges the contents of two vectors.

The exchange becomes a buffer atomic of the values' own type, and the hardware swaps 64 bits only as integers.
Before Triton 3.9, `amd/atomic_xchg_intrinsic` hides this.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "float64"


@triton.jit
def swap(x_ptr, y_ptr):
    i = tl.arange(0, 64)
    tl.store(x_ptr + i, tl.atomic_xchg(y_ptr + i, tl.load(x_ptr + i)))


before = torch.arange(128).reshape(2, 64).to(getattr(torch, CASE))
both = before.clone().to(DEVICE)
swap[(1,)](*both)
torch.testing.assert_close(both.cpu(), before.flip(0))
