# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "A masked load whose `other` is a tensor trips an assertion on Ascend"
# requires = { vendor = "ascend" }
#
# [tool.kernrepro.cases]
# other = {}
# where = { args = ["where"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "ascend", mode = ["device", "compile"] }
# raises = "MLIRCompilationError"
# match = 'LoadStoreConverter\.cpp.*Assertion `scalarOther'
# ///
"""Pads a short vector from a vector of defaults.

`tl.load` accepts a block as `other`, and the conversion to Linalg asserts that it is one repeated value.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")
CASE = sys.argv[1] if sys.argv[1:] else "other"


@triton.jit
def pad(x_ptr, defaults_ptr, out_ptr, size, OTHER: tl.constexpr):
    i = tl.arange(0, 64)
    defaults = tl.load(defaults_ptr + i)
    if OTHER:
        padded = tl.load(x_ptr + i, mask=i < size, other=defaults)
    else:
        padded = tl.where(i < size, tl.load(x_ptr + i, mask=i < size, other=0.0), defaults)
    tl.store(out_ptr + i, padded)


x, defaults = torch.arange(37.0), -torch.arange(64.0)
out = torch.full((64,), torch.nan, device=DEVICE)
pad[(1,)](x.to(DEVICE), defaults.to(DEVICE), out, 37, OTHER=CASE == "other")
torch.testing.assert_close(out.cpu(), torch.cat([x, defaults[37:]]))
