# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "Compiled remainder on CUDA exceeds its divisor when the quotient is large"
# url = "https://github.com/pytorch/pytorch/issues/194345"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# default = {}
# eager = { args = ["--eager"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^1e10 % 3 = 256\.0$'
# ///
"""Inductor uses Triton's `%`, which subtracts a rounded product. Eager uses an exact fmod."""

import os
import sys

import torch

device = os.environ.get("KERNREPRO_DEVICE", "cuda")


@torch.compile(disable="--eager" in sys.argv)
def remainder(dividend, divisor):
    return dividend % divisor


got = remainder(torch.full((3,), 1e10, device=device), torch.full((3,), 3.0, device=device)).tolist()
print("1e10 % 3 =", got[0])
assert got == [1, 1, 1]
