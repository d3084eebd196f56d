# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "tl.atomic_cas on 16-bit elements trips an assertion in Intel's lowering"
# url = "https://github.com/intel/intel-xpu-backend-for-triton/issues/5025"
# requires = { vendor = "intel" }
#
# [tool.kernrepro.cases]
# int16 = {}
# int32 = { args = ["int32"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "intel", mode = ["device", "compile"] }
# match = 'LoadStoreOpToLLVM\.cpp.*AtomicCASOp.*"Unexpected width"'
# ///
"""Claims the free slots of a table.

The front end accepts elements of 16, 32 and 64 bits, and Intel's lowering asserts that they have 32 or 64.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "xpu")
CASE = sys.argv[1] if sys.argv[1:] else "int16"


@triton.jit
def claim(slots_ptr, owners_ptr):
    i = tl.arange(0, 64)
    owners = tl.load(owners_ptr + i)
    tl.atomic_cas(slots_ptr + i, tl.zeros_like(owners), owners)


owners = torch.arange(100, 164, dtype=getattr(torch, CASE))
before = owners % 2
slots = before.clone().to(DEVICE)
claim[(1,)](slots, owners.to(DEVICE))
torch.testing.assert_close(slots.cpu(), torch.where(before == 0, owners, before))
