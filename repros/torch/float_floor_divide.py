# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "Compiled floor division of floats is one too high when the quotient rounds up to an integer"
# url = "https://github.com/pytorch/pytorch/issues/197895"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# default = {}
# eager = { args = ["--eager"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^floored quotients \[10\.0, 30\.0\]$'
# ///
"""Inductor takes the floor of the rounded quotient. Eager and Python take that of the exact one."""

import os
import sys

import torch

device = os.environ.get("KERNREPRO_DEVICE", "cuda")


@torch.compile(disable="--eager" in sys.argv)
def bin_of(value, width):
    return value // width


values, widths = torch.tensor([1.0, 6.0]), torch.tensor([0.1, 0.2])
got = bin_of(values.to(device), widths.to(device)).tolist()
print("floored quotients", got)
assert got == [value // width for value, width in zip(values.tolist(), widths.tolist())]
