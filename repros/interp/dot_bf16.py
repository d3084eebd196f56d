# /// script
# dependencies = ["torch", "triton>=3.2", "numpy"]
#
# [tool.kernrepro]
# title = "The interpreter computes tl.dot of bfloat16 tiles on their bit patterns"
# url = "https://github.com/triton-lang/triton/issues/11584"
# requires = { vendor = ["cpu", "nvidia", "amd"], mode = ["interpret", "device"] }
#
# # Before 3.2 the interpreter may store nothing at all (interp/numpy2_load_garbage), which hides this bug.
# [[tool.kernrepro.xfail]]
# when = { mode = "interpret" }
# raises = "AssertionError"
# match = '^out\[0, 0\] = 268435456\.0$'
# ///
import os

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cpu")


@triton.jit
def square(mat_ptr, out_ptr, N: tl.constexpr):
    tile = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    mat = tl.load(mat_ptr + tile)
    tl.store(out_ptr + tile, tl.dot(mat, mat))


mat = (2 * torch.eye(32, device=device)).to(torch.bfloat16)
out = torch.zeros(32, 32, device=device)
square[(1,)](mat, out, N=32)
print("out[0, 0] =", out[0, 0].item())
torch.testing.assert_close(out, mat.float() @ mat.float())
