# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "Compiled bucketize on CUDA puts NaN in the first bucket, not the last"
# url = "https://github.com/pytorch/pytorch/pull/173168"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# default = {}
# eager = { args = ["--eager"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^buckets of NaN and 2\.5 \[0, 2\]$'
# ///
"""Every comparison with NaN is false, which sends Inductor's binary search to the left and eager's to the right."""

import os
import sys

import torch

device = os.environ.get("KERNREPRO_DEVICE", "cuda")


@torch.compile(disable="--eager" in sys.argv)
def bucket_of(values, boundaries):
    return torch.bucketize(values, boundaries)


got = bucket_of(torch.tensor([torch.nan, 2.5], device=device), torch.tensor([1.0, 2.0, 3.0], device=device)).tolist()
print("buckets of NaN and 2.5", got)
assert got == [3, 2]
