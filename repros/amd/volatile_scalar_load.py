# /// script
# dependencies = ["torch", "triton>=3.5"]
#
# [tool.kernrepro]
# title = "A volatile load of a scalar is not volatile on AMD, so a polling loop reads only once"
# url = "https://github.com/triton-lang/triton/pull/11223"
# requires = { vendor = "amd" }
#
# [tool.kernrepro.cases]
# load = {}
# atomic = { args = ["atomic"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "amd", mode = ["device", "compile"] }
# raises = "AssertionError"
# match = '^AssertionError: the flag is read by an ordinary load'
# fixed = { triton = ">=3.9" }
# ///
"""Waits for a flag that is already set.

The lowering drops `volatile=True`, so LLVM may move the load out of the loop, and a kernel that does have to wait
never ends. The script checks the LLVM IR, which needs no device.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "load"


@triton.jit
def wait(flag_ptr, out_ptr, LOAD: tl.constexpr):
    if LOAD:
        while tl.load(flag_ptr, volatile=True) == 0:
            pass
    else:
        while tl.atomic_add(flag_ptr, 0) == 0:
            pass
    tl.store(out_ptr, 42)


flag, out = (torch.ones(1, dtype=torch.int32, device=DEVICE) for _ in range(2))
llvm = wait[(1,)](flag, out, LOAD=CASE == "load").asm["llir"]
assert any(word in llvm for word in ("load volatile", "load atomic", "atomicrmw")), (
    "the flag is read by an ordinary load"
)
assert out.item() == 42
