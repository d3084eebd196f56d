# /// script
# dependencies = ["torch", "triton>=3.5"]
#
# [tool.kernrepro]
# title = "An if that chooses between an argument and a computed pointer builds invalid IR on AMD"
# url = "https://github.com/triton-lang/triton/issues/9859"
# requires = { vendor = "amd" }
#
# [tool.kernrepro.cases]
# mixed = {}
# two_addresses = { args = ["two_addresses"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "amd", mode = ["device", "compile"], triton = ">=3.6" }
# raises = "RuntimeError"
# match = ["'scf\\.if' op .*has [12] operands, but \\w+ successor needs", 'executing \[`TritonAMDGPUCanonicalizePointers']
# ///
"""Writes to the usual buffer, or to an address that the caller names.

`TritonAMDGPUCanonicalizePointers` splits a pointer into a small tensor into a base and an offset, and leaves any
other pointer whole. The two branches then yield different numbers of values. A tensor of over 2 GiB has the same
effect as the address here.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "mixed"


@triton.jit
def fill(usual_ptr, address, used_ptr, count):
    i = tl.arange(0, 64)
    if count > 8:
        targets = usual_ptr.to(tl.pointer_type(tl.float32)) + i
        tl.store(used_ptr, count)
    else:
        targets = address.to(tl.pointer_type(tl.float32)) + i
    tl.store(targets, 1.0)


usual, other, used = (torch.zeros(64, device=DEVICE) for _ in range(3))
fill[(1,)](usual if CASE == "mixed" else usual.data_ptr(), other.data_ptr(), used, 5)
torch.testing.assert_close(other.cpu(), torch.ones(64))
torch.testing.assert_close(usual.cpu(), torch.zeros(64))
