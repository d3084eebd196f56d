# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "Inductor drops the dtype of a cumsum over a constant"
# url = "https://github.com/pytorch/pytorch/issues/189518"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# default = {}
# eager = { args = ["--eager"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^positions have torch\.int64$'
# ///
"""The pattern that replaces this cumsum by an arange takes its type from the constant."""

import os
import sys

import torch

device = os.environ.get("KERNREPRO_DEVICE", "cuda")


@torch.compile(disable="--eager" in sys.argv)
def positions():
    return torch.ones(2, 4, dtype=torch.bool, device=device).cumsum(1, dtype=torch.bfloat16)


got = positions().cpu()
print("positions have", got.dtype)
torch.testing.assert_close(got, torch.tensor([[1, 2, 3, 4]] * 2, dtype=torch.bfloat16))
