# /// script
# dependencies = ["torch"]
#
# [tool.kernrepro]
# title = "Vectorised fmod returns NaN when the quotient overflows"
# url = "https://github.com/pytorch/pytorch/issues/193753"
# requires = { vendor = "cpu" }
#
# [tool.kernrepro.cases]
# default = {}
# one_element = { args = ["--one-element"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^fmod\(1e308, 0\.375\) = nan$'
# ///
"""The CPU's vector kernel calls SLEEF's fmod, which is undefined for such a quotient. The scalar kernel is exact."""

import math
import sys

import torch

length = 1 if "--one-element" in sys.argv else 64
dividend = torch.full((length,), 1e308, dtype=torch.float64)
got = torch.fmod(dividend, torch.full_like(dividend, 0.375))
print("fmod(1e308, 0.375) =", got[0].item())
assert got.tolist() == [math.fmod(1e308, 0.375)] * length
