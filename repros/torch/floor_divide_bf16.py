# /// script
# dependencies = ["torch"]
#
# [tool.kernrepro]
# title = "Vectorised floor_divide of bfloat16 can exceed the quotient"
# url = "https://github.com/pytorch/pytorch/issues/193754"
# requires = { vendor = "cpu" }
#
# [tool.kernrepro.cases]
# default = {}
# one_element = { args = ["--one-element"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^560 // 3 = 187\.0$'
# ///
"""The CPU's vector kernel rounds each step to bfloat16. 560, 3 and the right answer are all exact in that type."""

import sys

import torch

length = 1 if "--one-element" in sys.argv else 64
dividend = torch.full((length,), 560, dtype=torch.bfloat16)
got = torch.floor_divide(dividend, torch.full_like(dividend, 3))
print("560 // 3 =", got[0].item())
assert got.tolist() == [186] * length
