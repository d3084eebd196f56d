# /// script
# dependencies = ["torch", "triton>=3.9"]
#
# [tool.kernrepro]
# title = "Two volatile loads of a block become one buffer load on AMD"
# requires = { vendor = "amd" }
#
# [tool.kernrepro.cases]
# buffer_loads = {}
# global_loads = { args = ["global_loads"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "amd", mode = ["device", "compile"] }
# raises = "AssertionError"
# match = '^AssertionError: a volatile load was optimised away'
# ///
"""Reads a vector twice, to see whether somebody else has changed it.

The conversion to buffer loads drops `volatile=True`, and the second read is then removed as redundant. The script
counts the loads in the assembly, which needs no device.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "buffer_loads"


@triton.jit
def change(x_ptr, out_ptr):
    i = tl.arange(0, 64)
    first = tl.load(x_ptr + i, volatile=True)
    second = tl.load(x_ptr + i, volatile=True)
    tl.store(out_ptr + i, second - first)


x, out = (torch.ones(64, dtype=torch.int32, device=DEVICE) for _ in range(2))
triton.knobs.amd.use_buffer_ops = CASE == "buffer_loads"
assembly = change[(1,)](x, out).asm["amdgcn"]
assert assembly.count("buffer_load_") + assembly.count("global_load_") >= 2, "a volatile load was optimised away"
torch.testing.assert_close(out.cpu(), torch.zeros(64, dtype=torch.int32))
