# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "A masked load of one address repeats one element of `other` across each thread"
# url = "https://github.com/triton-lang/triton/pull/11548"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# other = {}
# where = { args = ["where"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia" }
# raises = "AssertionError"
# match = '^numbers: \[1, 1, 1, 1\]$'
# ///
"""Numbers the cells from 1, unless a value for all of them is given.

The analysis of the load sees a constant address and a constant mask, and concludes that the result is constant
whatever `other` holds. What follows is then computed once for each thread.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "other"


@triton.jit
def number(value_ptr, out_ptr, given, OTHER: tl.constexpr):
    i = tl.arange(0, 1024)
    use_value = i < given
    if OTHER:
        values = tl.load(value_ptr + i // 1024, mask=use_value, other=i)
    else:
        values = tl.where(use_value, tl.load(value_ptr + i // 1024), i)
    tl.store(out_ptr + i, values + 1)


value, out = (torch.zeros(1024, dtype=torch.int32, device=DEVICE) for _ in range(2))
number[(1,)](value, out, 0, OTHER=CASE == "other")
print("numbers:", out[:4].tolist())
torch.testing.assert_close(out.cpu(), torch.arange(1, 1025, dtype=torch.int32))
