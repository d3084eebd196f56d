# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "Inductor raises TypeError on a split scan whose input has a broadcast"
# url = "https://github.com/pytorch/pytorch/issues/180221"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# default = {}
# eager = { args = ["--eager"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "InductorError"
# match = 'TypeError: list indices must be integers or slices, not NoneType'
# ///
"""A scan of more than 128 steps is split over blocks, and that kernel has no tensor axis for the bias's index."""

import os
import sys

import torch

device = os.environ.get("KERNREPRO_DEVICE", "cuda")


@torch.compile(disable="--eager" in sys.argv)
def running_sum(x, bias):
    return torch.cumsum(x + bias, dim=1)


x, bias = torch.ones(1, 129, 64), torch.arange(64.0)
got = running_sum(x.to(device), bias.to(device))
torch.testing.assert_close(got.cpu(), torch.cumsum(x + bias, dim=1))
