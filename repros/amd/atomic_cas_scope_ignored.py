# /// script
# dependencies = ["torch", "triton>=3.5"]
#
# [tool.kernrepro]
# title = "tl.atomic_cas ignores its scope on AMD"
# url = "https://github.com/triton-lang/triton/pull/9042"
# requires = { vendor = "amd" }
#
# [tool.kernrepro.cases]
# cas = {}
# xchg = { args = ["xchg"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "amd", mode = ["device", "compile"] }
# raises = "AssertionError"
# match = '^AssertionError: the atomic covers only one device'
# fixed = { triton = ">=3.7" }
# ///
"""Takes a lock that another device or the host may also take.

The lowering writes the scope of one device, `agent`, whatever was asked for. The script checks the LLVM IR, which
needs no device.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "cas"


@triton.jit
def lock(lock_ptr, CAS: tl.constexpr):
    if CAS:
        tl.atomic_cas(lock_ptr, 0, 1, scope="sys")
    else:
        tl.atomic_xchg(lock_ptr, 1, scope="sys")


held = torch.zeros(1, dtype=torch.int32, device=DEVICE)
llvm = lock[(1,)](held, CAS=CASE == "cas").asm["llir"]
atomic = next(line for line in llvm.splitlines() if "cmpxchg" in line or "atomicrmw" in line)
assert 'syncscope("agent")' not in atomic, "the atomic covers only one device"
assert held.item() == 1
