# /// script
# dependencies = ["torch", "triton>=3.3"]
#
# [tool.kernrepro]
# title = "A flattened loop nest runs an empty inner range once per outer iteration"
# url = "https://github.com/triton-lang/triton/issues/11656"
# requires = { vendor = "nvidia", mode = "device" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia" }
# raises = "AssertionError"
# match = '^visits to an empty range: 6$'
# fixed = { triton = ">=3.9" }
# ///
import os

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cuda")


@triton.jit
def count_visits(count_ptr, rows, first, last):
    count = 0
    for _row in tl.range(rows, flatten=True):
        for _col in range(first, last):
            count += 1
    tl.store(count_ptr, count)


rows, first, last = 6, 9, 2
count = torch.full((1,), -1, dtype=torch.int32, device=device)
count_visits[(1,)](count, rows, first, last)
print("visits to an empty range:", count.item())
assert count.item() == rows * len(range(first, last))
