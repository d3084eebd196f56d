# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "Inductor reads a dtype view of an input after a later write to that input"
# url = "https://github.com/pytorch/pytorch/issues/198101"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# default = {}
# eager = { args = ["--eager"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^doubled before the write \[1, 3, 19, 19\]$'
# ///
"""`doubled` is a new tensor, but Inductor puts off computing it until after its source has been overwritten."""

import os
import sys

import torch

device = os.environ.get("KERNREPRO_DEVICE", "cuda")


@torch.compile(disable="--eager" in sys.argv)
def double_then_overwrite(x):
    doubled = x.view(torch.int32) * 2
    doubled.add_(1)
    x[:, 2:] = 9
    return doubled.view(torch.int64)


x = torch.arange(8, device=device).reshape(2, 4)
low_words = (double_then_overwrite(x).cpu() & 0xFFFFFFFF).tolist()
print("doubled before the write", low_words[0])
assert low_words == [[1, 3, 5, 7], [9, 11, 13, 15]]
assert x.tolist() == [[0, 1, 9, 9], [4, 5, 9, 9]]
