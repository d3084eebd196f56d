# /// script
# dependencies = ["torch", "triton>=3.3"]
#
# [tool.kernrepro]
# title = "Flattening hoists a load out of a loop that never runs, and the kernel faults"
# url = "https://github.com/triton-lang/triton/issues/11601"
# requires = { vendor = "nvidia", mode = "device" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia" }
# raises = "RuntimeError"
# match = ['^launching repeat_sum with zero rounds$', 'an illegal memory access was encountered']
# ///
import os

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cuda")


@triton.jit
def repeat_sum(src_ptr, length_ptr, out_ptr, rounds, N: tl.constexpr):
    i = tl.arange(0, N)
    total = tl.zeros([N], dtype=tl.float32)
    for _round in tl.range(rounds, flatten=True):
        for row in range(tl.load(length_ptr)):
            total += tl.load(src_ptr + row * N + i)
    tl.store(out_ptr + i, total)


src = torch.ones(4, 64, device=device)
no_length = torch.empty(0, dtype=torch.int32, device=device)  # a null pointer, which zero rounds never read
out = torch.ones(64, device=device)
print("launching repeat_sum with zero rounds", flush=True)
repeat_sum[(1,)](src, no_length, out, 0, N=64)
torch.testing.assert_close(out.cpu(), torch.zeros(64))
