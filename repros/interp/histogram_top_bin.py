# /// script
# dependencies = ["torch", "triton>=3.2", "numpy"]
#
# [tool.kernrepro]
# title = "The interpreter's tl.histogram counts a value equal to num_bins in the last bin"
# url = "https://github.com/triton-lang/triton/pull/11194"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [[tool.kernrepro.xfail]]
# when = { mode = "interpret" }
# raises = "AssertionError"
# match = '^counts \[1, 2, 1, 28\]$'
# fixed = { triton = ">=3.9" }
# ///
import os

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cpu")


@triton.jit
def tally(ids_ptr, counts_ptr, N: tl.constexpr, BINS: tl.constexpr):
    tl.store(counts_ptr + tl.arange(0, BINS), tl.histogram(tl.load(ids_ptr + tl.arange(0, N)), BINS))


# Padding is marked with the first id that has no bin, and NVIDIA's lowering leaves it out.
ids = torch.tensor([0, 1, 1, 2, 3] + [4] * 27, dtype=torch.int32, device=device)
counts = torch.zeros(4, dtype=torch.int32, device=device)
tally[(1,)](ids, counts, N=32, BINS=4)
print("counts", counts.tolist())
assert counts.tolist() == [1, 2, 1, 1]
