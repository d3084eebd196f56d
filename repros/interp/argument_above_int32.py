# /// script
# dependencies = ["torch", "triton>=3.2", "numpy"]
#
# [tool.kernrepro]
# title = "The interpreter keeps an int64 argument below 2**32 in 32 bits"
# url = "https://github.com/triton-lang/triton/pull/10435"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [tool.kernrepro.cases]
# default = {}
# larger = { args = ["--larger"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = "interpret" }
# raises = "AssertionError"
# match = '^twice 3000000000 is 1705032704$'
# ///
"""An integer from 2**31 up to 2**32 has the type int64, but the interpreter stores it as a NumPy uint32."""

import os
import sys

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cpu")


@triton.jit
def double(out_ptr, n):
    tl.store(out_ptr, n + n)


n = 5_000_000_000 if "--larger" in sys.argv else 3_000_000_000
out = torch.zeros(1, dtype=torch.int64, device=device)
double[(1,)](out, n)
print("twice", n, "is", out.item())
assert out.item() == 2 * n
