# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "A load through tl.where of two pointers crashes triton-ascend's conversion to Linalg"
#
# [tool.kernrepro.cases]
# pointers = {}
# offsets = { args = ["offsets"], role = "control" }
# values = { args = ["values"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "ascend", mode = ["device", "compile"] }
# raises = "MLIRCompilationError"
# match = ['\[ConvertTritonIRToLinalgIR\] encounters error', 'dyn_cast on a non-existent value']
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "amd", mode = "compile", arch = ["gfx942", "gfx1201"], triton = "==3.6.0" }
# raises = "RuntimeError"
# match = ['expected can narrow to be the same for both fatPtrT', 'executing .*TritonAMDGPUCanonicalizePointers']
# ///
"""Joins the head of one vector to the tail of another.

`triton-adapter-opt` aborts when the lanes of a load point into different buffers. Choosing between
offsets into one buffer compiles, and so does loading both and choosing between the values.

Seen with triton-ascend 3.2.0 in compile mode. It has not been run on an NPU.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")
N, SPLIT = 16, 5


@triton.jit
def splice(head_ptr, tail_ptr, out_ptr, split, N: tl.constexpr, CHOOSE: tl.constexpr):
    i = tl.arange(0, N)
    if CHOOSE == "pointers":
        joined = tl.load(tl.where(i < split, head_ptr + i, tail_ptr + i))
    elif CHOOSE == "offsets":
        joined = tl.load(head_ptr + tl.where(i < split, i, N + i))
    else:
        joined = tl.where(i < split, tl.load(head_ptr + i), tl.load(tail_ptr + i))
    tl.store(out_ptr + i, joined)


both = torch.arange(2.0 * N).reshape(2, N)
head, tail = both.to(DEVICE)
out = torch.empty(N, device=DEVICE)
splice[(1,)](head, tail, out, SPLIT, N=N, CHOOSE=sys.argv[1] if sys.argv[1:] else "pointers")
torch.testing.assert_close(out.cpu(), torch.cat([both[0, :SPLIT], both[1, SPLIT:]]))
