# /// script
# dependencies = ["torch", "triton>=3.5"]
#
# [tool.kernrepro]
# title = "A buffer atomic that should release gets the fence of one that acquires on AMD"
# url = "https://github.com/triton-lang/triton/pull/11081"
# requires = { vendor = "amd", arch = ["gfx942", "gfx950"] }
#
# [tool.kernrepro.cases]
# release = {}
# acq_rel = { args = ["acq_rel"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "amd", mode = ["device", "compile"], arch = ["gfx942", "gfx950"], triton = ">=3.6" }
# raises = "AssertionError"
# match = '^AssertionError: the cache is not written back before the atomic'
# fixed = { triton = ">=3.9" }
# ///
"""Writes a vector, and then raises a flag for each element.

A release must write the cache back before the atomic. The two fences are swapped, so the write-back is missing
unless both are asked for. The script checks the assembly, which needs no device.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "release"


@triton.jit
def publish(data_ptr, flags_ptr, SEMANTICS: tl.constexpr):
    i = tl.arange(0, 64)
    tl.store(data_ptr + i, i)
    tl.atomic_add(flags_ptr + i, 1, sem=SEMANTICS)


data, flags = (torch.zeros(64, dtype=torch.int32, device=DEVICE) for _ in range(2))
assembly = publish[(1,)](data, flags, SEMANTICS=CASE).asm["amdgcn"]
assert "buffer_wbl2" in assembly[: assembly.index("_atomic_add")], "the cache is not written back before the atomic"
torch.testing.assert_close(flags.cpu(), torch.ones(64, dtype=torch.int32))
