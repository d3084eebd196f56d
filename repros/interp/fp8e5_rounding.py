# /// script
# dependencies = ["torch>=2.1", "triton>=3.2", "numpy"]
#
# [tool.kernrepro]
# title = "The interpreter rounds float16 to float8e5 wrongly on ties and on carries"
# url = "https://github.com/triton-lang/triton/issues/8322"
# requires = { vendor = ["cpu", "nvidia", "amd"], mode = ["interpret", "device"] }
#
# # Before 3.2 the interpreter may store nothing at all (interp/numpy2_load_garbage), which hides this bug.
# [[tool.kernrepro.xfail]]
# when = { mode = "interpret" }
# raises = "AssertionError"
# match = '^got  \[1\.0, 1\.5, 1\.25, 5\.0, 1\.0, 4\.0,'
# ///
import os

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cpu")


@triton.jit
def quantize(src_ptr, dst_ptr, N: tl.constexpr):
    i = tl.arange(0, N)
    narrow = tl.load(src_ptr + i).to(tl.float8e5)
    tl.store(dst_ptr + i, narrow.to(tl.float16))


# Some exact values, some ties, and some that round up to a power of two.
values = [1.0, 1.5, 1.125, 4.5, 1.9375, 7.75, 3.0, 0.5]
src = torch.tensor(values, dtype=torch.float16, device=device)
dst = torch.zeros_like(src)
quantize[(1,)](src, dst, N=8)
want = src.to(torch.float8_e5m2).to(torch.float16)
print("got ", dst.tolist())
print("want", want.tolist())
torch.testing.assert_close(dst, want, rtol=0, atol=0)
