# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "Inductor raises IndexError on the cumsum of a constant with no dimensions"
# url = "https://github.com/pytorch/pytorch/issues/193265"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# default = {}
# eager = { args = ["--eager"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "InductorError"
# match = ['in pointless_cumsum_replacement', 'IndexError: tuple index out of range']
# ///
"""The pattern that replaces this cumsum by an arange asks for the length of an axis that a scalar lacks."""

import os
import sys

import torch

device = os.environ.get("KERNREPRO_DEVICE", "cuda")


@torch.compile(disable="--eager" in sys.argv)
def add_total(x):
    return x + torch.full((), 2.0, device=device).cumsum(0)


assert add_total(torch.arange(3.0, device=device)).tolist() == [2, 3, 4]
