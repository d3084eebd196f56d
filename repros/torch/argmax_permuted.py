# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "Compiled argmax after a permute and a mean returns the index in memory"
# url = "https://github.com/pytorch/pytorch/pull/195063"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# default = {}
# eager = { args = ["--eager"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^flat index of the greatest mean 28$'
# ///
"""The kernel walks its input in the order of memory, and reports that place where the row-major one is meant."""

import os
import sys

import torch

device = os.environ.get("KERNREPRO_DEVICE", "cuda")


@torch.compile(disable="--eager" in sys.argv)
def greatest_mean(x):
    return x.permute(1, 0, 2).mean(-1).argmax()


x = torch.zeros(5, 7, 16)
x[4, 0] = 1
got = greatest_mean(x.to(device)).item()
print("flat index of the greatest mean", got)
assert got == 4
