# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "Dividing a negative range gives each of a thread's elements the first one's quotient"
# url = "https://github.com/triton-lang/triton/issues/7749"
# requires = { vendor = "nvidia", mode = "device" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia" }
# raises = "AssertionError"
# match = '^buckets from -256: \[-16, -16,'
# ///
import os

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cuda")


@triton.jit
def bucket(out_ptr, start, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out_ptr + i, (start + i) // 16)


start, n = -256, 512
out = torch.zeros(n, dtype=torch.int32, device=device)
bucket[(1,)](out, start, N=n)
print("buckets from -256:", out[:6].tolist())
# Triton's integer division rounds towards zero, as C's does.
want = torch.div(torch.arange(start, start + n, dtype=torch.int32), 16, rounding_mode="trunc")
torch.testing.assert_close(out.cpu(), want)
