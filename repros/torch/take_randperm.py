# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "Inductor's pattern for indexing by randperm raises when the permutation is not sliced"
# url = "https://github.com/pytorch/pytorch/issues/188223"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# default = {}
# eager = { args = ["--eager"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "BackendCompilerFailed"
# match = 'Not all inputs to pattern found in match\.kwargs.*slice_shape'
# ///
"""The pattern matches this graph, and then looks for the length of a slice that the graph does not have."""

import os
import sys

import torch

device = os.environ.get("KERNREPRO_DEVICE", "cuda")


@torch.compile(disable="--eager" in sys.argv)
def shuffle_start(x):
    return torch.take(x, torch.randperm(10, device=device))


got = shuffle_start(torch.arange(32.0, device=device).reshape(4, 8))
assert sorted(got.tolist()) == list(range(10))
