# /// script
# dependencies = ["torch", "triton<3.9"]
#
# [tool.kernrepro]
# title = "A dot of a block pointer that is made inside the loop trips an assertion in Intel's pipeliner"
# url = "https://github.com/intel/intel-xpu-backend-for-triton/pull/3815"
# requires = { vendor = "intel" }
#
# [tool.kernrepro.cases]
# two_stages = {}
# one_stage = { args = ["1"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "intel", mode = ["device", "compile"] }
# match = ['Assertion `Index < this->size\(\) && "Invalid index!"', 'executing .*TritonIntelGPUPipeline']
# ///
"""Multiplies one tile with each tile of a wide matrix, and adds up the products.

The pipeliner follows the pointer's operands out of the loop, and takes a parameter of the kernel for a loop's variable.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "xpu")
N, TILES = 32, 4


@triton.jit
def sum_of_products(left_ptr, wide_ptr, out_ptr, rows, tiles, N: tl.constexpr, WIDTH: tl.constexpr):
    square = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    left = tl.load(left_ptr + square)
    total = tl.zeros((N, N), tl.float32)
    for tile in range(tiles):
        right_ptr = tl.make_block_ptr(wide_ptr, (rows, WIDTH), (WIDTH, 1), (0, tile * N), (N, N), (1, 0))
        total += tl.dot(left, tl.load(right_ptr))
    tl.store(out_ptr + square, total)


torch.manual_seed(0)
left, wide = torch.randn(N, N).half(), torch.randn(N, N * TILES).half()
out = torch.full((N, N), torch.nan, device=DEVICE)
stages = int(sys.argv[1]) if sys.argv[1:] else 2
sum_of_products[(1,)](left.to(DEVICE), wide.to(DEVICE), out, N, TILES, N=N, WIDTH=N * TILES, num_stages=stages)
expected = left.double() @ wide.double().reshape(N, TILES, N).sum(1)
torch.testing.assert_close(out.cpu().double(), expected, rtol=1e-2, atol=1e-2)
