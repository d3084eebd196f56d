# /// script
# dependencies = ["torch", "triton>=3.0", "numpy"]
#
# [tool.kernrepro]
# title = "With NumPy 2 the old interpreter silently gets a load-and-store kernel wrong"
# url = "https://github.com/triton-lang/triton/issues/5387"
# requires = { mode = ["interpret", "device"] }
#
# [[tool.kernrepro.xfail]]
# when = { mode = "interpret", numpy = ">=2" }
# raises = "AssertionError"
# match = '^got \[0\.0(, 0\.0){11}\]'
# fixed = { triton = ">=3.2" }
# ///
import os

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cpu")


@triton.jit
def double(src_ptr, dst_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n
    tl.store(dst_ptr + i, 2 * tl.load(src_ptr + i, mask=inside), mask=inside)


src = torch.arange(1, 13, dtype=torch.float32, device=device)
dst = torch.zeros_like(src)
double[(2,)](src, dst, src.numel(), BLOCK=8)
print("got", dst.tolist())
torch.testing.assert_close(dst, 2 * src)
