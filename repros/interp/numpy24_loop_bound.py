# /// script
# dependencies = ["torch", "triton>=3.0", "numpy"]
#
# [tool.kernrepro]
# title = "With NumPy 2.4 the interpreter cannot use a kernel argument as a loop bound"
# url = "https://github.com/triton-lang/triton/issues/9171"
# requires = { mode = ["interpret", "device"] }
#
# [[tool.kernrepro.xfail]]
# when = { mode = "interpret", numpy = ">=2.4" }
# raises = "InterpreterError"
# match = 'only 0-dimensional arrays can be converted to Python scalars'
# fixed = { triton = ">=3.7" }
# ///
import os

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cpu")


@triton.jit
def column_sums(src_ptr, dst_ptr, rows, COLS: tl.constexpr):
    col = tl.arange(0, COLS)
    total = tl.zeros([COLS], dtype=tl.float32)
    for row in range(rows):
        total += tl.load(src_ptr + row * COLS + col)
    tl.store(dst_ptr + col, total)


src = torch.arange(40, dtype=torch.float32, device=device).reshape(5, 8)
dst = torch.zeros(8, device=device)
column_sums[(1,)](src, dst, src.shape[0], COLS=8)
torch.testing.assert_close(dst, src.sum(0))
