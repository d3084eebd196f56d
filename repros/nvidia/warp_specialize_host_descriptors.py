# /// script
# dependencies = ["torch", "triton>=3.4"]
#
# [tool.kernrepro]
# title = "A warp-specialised product of 128 rows over descriptors from the host does not compile for Hopper"
# url = "https://github.com/triton-lang/triton/issues/11587"
# requires = { vendor = "nvidia", arch = "90" }
#
# [tool.kernrepro.cases]
# rows_128 = {}
# rows_64 = { args = ["rows_64"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia", mode = ["device", "compile"] }
# raises = "RuntimeError"
# match = ['descriptor block and tensor (types must match|must have the same number of elements)', 'executing \[`NVGPUWarpSpecialization']
# ///
"""Multiplies two matrices through tensor descriptors.

Warp specialisation gives half of the rows to each of two groups of warps. It cannot halve the block of a descriptor
that the host made, so the block and the tile no longer match.
"""

import os
import sys

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "rows_128"


@triton.jit
def product(a, b, out, depth, ROWS: tl.constexpr):
    total = tl.zeros((ROWS, 64), tl.float32)
    for at in tl.range(0, depth, 64, num_stages=2, warp_specialize=True):
        total = tl.dot(a.load([0, at]), b.load([at, 0]), total)
    out.store([0, 0], total)


rows = 128 if CASE == "rows_128" else 64
a, b = torch.arange(rows * 256.0).reshape(rows, 256) % 5, torch.arange(256 * 64.0).reshape(256, 64) % 3
out = torch.full((rows, 64), torch.nan, device=DEVICE)
product[(1,)](
    TensorDescriptor.from_tensor(a.half().to(DEVICE), [rows, 64]),
    TensorDescriptor.from_tensor(b.half().to(DEVICE), [64, 64]),
    TensorDescriptor.from_tensor(out, [rows, 64]),
    256,
    ROWS=rows,
)
torch.testing.assert_close(out.cpu(), a @ b)
