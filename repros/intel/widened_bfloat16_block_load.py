# /// script
# dependencies = ["torch", "triton<3.9"]
#
# [tool.kernrepro]
# title = "A bfloat16 block load that is widened for a float32 dot trips an assertion in Intel's lowering"
# requires = { vendor = "intel" }
#
# [tool.kernrepro.cases]
# bfloat16 = {}
# float16 = { args = ["float16"], role = "control" }
# plain_pointers = { args = ["plain_pointers"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "intel", mode = ["device", "compile"] }
# match = ['basic_string.*Assertion .*"Fell off the end of a type-switch"', 'executing .*ConvertTritonIntelGPUToLLVM']
# ///
"""Multiplies a bfloat16 tile, widened to float32, with a float32 tile."""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "xpu")
N = 16


@triton.jit
def widened_product(narrow_ptr, right_ptr, out_ptr, N: tl.constexpr, WIDTH: tl.constexpr, PLAIN: tl.constexpr):
    rows, columns = tl.arange(0, N)[:, None], tl.arange(0, N)[None, :]
    if PLAIN:
        narrow = tl.load(narrow_ptr + rows * WIDTH + columns)
    else:
        narrow = tl.load(tl.make_block_ptr(narrow_ptr, (N, WIDTH), (WIDTH, 1), (0, 0), (N, N), (1, 0)))
    right = tl.load(right_ptr + rows * N + columns)
    tl.store(out_ptr + rows * N + columns, tl.dot(narrow.to(tl.float32), right))


torch.manual_seed(0)
narrow = torch.randn(N, 128).to(torch.float16 if "float16" in sys.argv[1:] else torch.bfloat16)
right = torch.randn(N, N)
out = torch.full((N, N), torch.nan, device=DEVICE)
plain = "plain_pointers" in sys.argv[1:]
widened_product[(1,)](narrow.to(DEVICE), right.to(DEVICE), out, N=N, WIDTH=128, PLAIN=plain, num_warps=1)
torch.testing.assert_close(out.cpu().double(), narrow[:, :N].double() @ right.double(), rtol=2e-2, atol=2e-2)
