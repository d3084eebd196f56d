# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "Inductor multiplies an int64 arange by a constant in 32 bits"
# url = "https://github.com/pytorch/pytorch/issues/175966"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# default = {}
# eager = { args = ["--eager"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^nanoseconds \[0, 1000000000, 2000000000, -1294967296\]$'
# ///
"""Inductor folds the product into an index expression, which has the kernel's 32-bit index type."""

import os
import sys

import torch

device = os.environ.get("KERNREPRO_DEVICE", "cuda")


@torch.compile(disable="--eager" in sys.argv)
def nanoseconds():
    return torch.arange(4, device=device) * torch.tensor([10**9], device=device)


got = nanoseconds().tolist()
print("nanoseconds", got)
assert got == [second * 10**9 for second in range(4)]
