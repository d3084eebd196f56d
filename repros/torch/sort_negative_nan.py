# /// script
# dependencies = ["torch"]
#
# [tool.kernrepro]
# title = "CUDA's radix sort puts a NaN whose sign bit is set first, not last"
# url = "https://github.com/pytorch/pytorch/issues/190781"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia" }
# raises = "AssertionError"
# match = '^the NaN was sorted to place 0$'
# ///
import os

import torch

device = os.environ.get("KERNREPRO_DEVICE", "cuda")

values = torch.linspace(1, 0, 8192)
values[100] = torch.tensor(float("nan")).copysign(torch.tensor(-1.0))
ordered = values.to(device).sort().values.cpu()

# NaN counts as the greatest value, whatever its sign bit.
place = ordered.isnan().nonzero().item()
print("the NaN was sorted to place", place)
assert place == len(values) - 1
