# /// script
# dependencies = ["torch", "triton>=3.5"]
#
# [tool.kernrepro]
# title = "tl.atomic_xchg of a block calls an LLVM intrinsic that does not exist on AMD"
# url = "https://github.com/triton-lang/triton/pull/11019"
# requires = { vendor = "amd", arch = ["gfx942", "gfx950"] }
#
# [tool.kernrepro.cases]
# block = {}
# one_by_one = { args = ["one_by_one"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "amd", mode = ["device", "compile"], arch = ["gfx942", "gfx950"], triton = ">=3.6" }
# raises = "RuntimeError"
# match = 'could not find LLVM intrinsic: "?llvm\.amdgcn\.raw\.ptr\.buffer\.atomic\.exch'
# fixed = { triton = ">=3.9" }
# ///
"""Takes the values out of a vector, and leaves zeros.

The name of the buffer atomic is built from Triton's word `exch`, and LLVM calls it `swap`.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "block"


@triton.jit
def take(x_ptr, out_ptr, BLOCK: tl.constexpr):
    i = tl.arange(0, 64) if BLOCK else tl.program_id(0)
    tl.store(out_ptr + i, tl.atomic_xchg(x_ptr + i, 0))


before = torch.arange(1, 65, dtype=torch.int32)
x, out = before.clone().to(DEVICE), torch.zeros(64, dtype=torch.int32, device=DEVICE)
take[(1 if CASE == "block" else 64,)](x, out, BLOCK=CASE == "block")
torch.testing.assert_close(out.cpu(), before)
torch.testing.assert_close(x.cpu(), torch.zeros_like(before))
