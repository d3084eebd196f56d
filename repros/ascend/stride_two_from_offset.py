# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "A load of every second element from a constant offset trips an assertion on Ascend"
# url = "https://github.com/triton-lang/triton-ascend/pull/1417"
# requires = { vendor = "ascend" }
#
# [tool.kernrepro.cases]
# from_two = {}
# from_one = { args = ["1"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "ascend", mode = ["device", "compile"] }
# raises = "MLIRCompilationError"
# match = "constant value of addi's operand must be 1 when"
# ///
"""Takes every second element of a row, from a given column on.

The pass that turns such a load into a deinterleave reads any constant in its offset as the choice of even or odd.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")
ROWS, WIDTH, N = 2, 64, 16


@triton.jit
def every_second(x_ptr, out_ptr, width, START: tl.constexpr, N: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, N)
    tl.store(out_ptr + row * N + i, tl.load(x_ptr + row * width + 2 * i + START))


start = int(sys.argv[1]) if sys.argv[1:] else 2
x = torch.arange(float(ROWS * WIDTH)).reshape(ROWS, WIDTH)
out = torch.full((ROWS, N), torch.nan, device=DEVICE)
every_second[(ROWS,)](x.to(DEVICE), out, WIDTH, START=start, N=N)
torch.testing.assert_close(out.cpu(), x[:, start::2][:, :N])
