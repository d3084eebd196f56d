# /// script
# dependencies = ["torch", "triton>=3.2", "numpy"]
#
# [tool.kernrepro]
# title = "The interpreter's tl.argmax raises on a row that holds only NaNs"
# url = "https://github.com/triton-lang/triton/issues/11615"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [tool.kernrepro.cases]
# default = {}
# one_number = { args = ["--one-number"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = "interpret", triton = ">=3.8" }
# raises = "InterpreterError"
# match = 'ValueError: All-NaN slice encountered'
# ///
"""The interpreter calls NumPy's nanargmax, which refuses such a row. A compiled kernel returns one of its indices."""

import os
import sys

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cpu")


@triton.jit
def best_column(x_ptr, out_ptr):
    tile = tl.arange(0, 2)[:, None] * 4 + tl.arange(0, 4)[None, :]
    tl.store(out_ptr + tl.arange(0, 2), tl.argmax(tl.load(x_ptr + tile), axis=1))


x = torch.tensor([[1, 2, 9, 3], [torch.nan] * 4], device=device)
if "--one-number" in sys.argv:
    x[1, 3] = 0
out = torch.full((2,), -1, dtype=torch.int32, device=device)
best_column[(1,)](x, out)
assert out[0].item() == 2
assert 0 <= out[1].item() < 4
