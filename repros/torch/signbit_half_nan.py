# /// script
# dependencies = ["torch"]
#
# [tool.kernrepro]
# title = "signbit of a negative float16 NaN is false on CUDA"
# url = "https://github.com/pytorch/pytorch/issues/181806"
# requires = { vendor = "nvidia", mode = "device" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia" }
# raises = "AssertionError"
# match = '^sign bits \[False, False, True, False\]$'
# ///
import os

import torch

device = os.environ.get("KERNREPRO_DEVICE", "cuda")

# -NaN, NaN, -2 and 2 as float16, by their bits.
bits = torch.tensor([-0x0200, 0x7E00, -0x4000, 0x4000], dtype=torch.int16)
got = bits.view(torch.float16).to(device).signbit().cpu()
print("sign bits", got.tolist())
torch.testing.assert_close(got, bits < 0)
