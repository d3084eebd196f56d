# /// script
# dependencies = ["torch", "triton>=3.5"]
#
# [tool.kernrepro]
# title = "Transposing a block of pointers does not compile on AMD"
# requires = { vendor = "amd" }
#
# [tool.kernrepro.cases]
# pointers = {}
# values = { args = ["values"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "amd", mode = ["device", "compile"], triton = ">=3.6" }
# raises = "RuntimeError"
# match = ["failed to legalize operation 'tt\\.trans'", 'executing \[`TritonAMDGPUCanonicalizePointers']
# ///
"""Transposes a tile by reading it through transposed pointers.

`TritonAMDGPUCanonicalizePointers` has no rule for `tt.trans`, and fails instead of leaving the pointers as they
are. `tl.join`, `tl.split` and `tl.gather` of pointers fail in the same way.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "pointers"


@triton.jit
def transpose(x_ptr, out_ptr, POINTERS: tl.constexpr):
    tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    if POINTERS:
        flipped = tl.load(tl.trans(x_ptr + tile))
    else:
        flipped = tl.trans(tl.load(x_ptr + tile))
    tl.store(out_ptr + tile, flipped)


x = torch.arange(256.0).reshape(16, 16)
out = torch.full((16, 16), torch.nan, device=DEVICE)
transpose[(1,)](x.to(DEVICE), out, POINTERS=CASE == "pointers")
torch.testing.assert_close(out.cpu(), x.T)
