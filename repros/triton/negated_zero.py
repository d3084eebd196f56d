# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "Negating a floating-point zero does not change its sign"
# url = "https://github.com/triton-lang/triton/pull/10270"
# requires = { vendor = "nvidia", mode = "device" }
#
# [tool.kernrepro.cases]
# minus = {}
# times_minus_one = { args = ["times_minus_one"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia" }
# raises = "AssertionError"
# match = '^1 / -0\.0: inf$'
# ///
"""Divides 1 by the negation of zero, which gives minus infinity.

The front end writes `-x` as `0 - x`, and that is positive where `x` is zero.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
CASE = sys.argv[1] if sys.argv[1:] else "minus"


@triton.jit
def inverse_of_negation(x_ptr, out_ptr, MINUS: tl.constexpr):
    x = tl.load(x_ptr)
    negated = -x if MINUS else x * -1.0
    tl.store(out_ptr, 1.0 / negated)


out = torch.full((1,), torch.nan, device=DEVICE)
inverse_of_negation[(1,)](torch.zeros(1, device=DEVICE), out, MINUS=CASE == "minus")
print("1 / -0.0:", out.item())
assert out.item() == -torch.inf
