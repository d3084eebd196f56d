# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "Rounding a scalar toward zero to float16 aborts triton-ascend"
# requires = { vendor = "ascend" }
#
# [tool.kernrepro.cases]
# scalar = {}
# block = { args = ["block"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "ascend", mode = ["device", "compile"] }
# signal = "SIGABRT"
# match = 'To = mlir::detail::TypedValue<mlir::RankedTensorType>, From = mlir::OpResult\]: Assertion `isa<To>'
# ///
"""Narrows one number to float16, rounding toward zero.

The compiler casts the scalar's type to a tensor's, and the process aborts. A block of one element compiles.
"""

import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")
CASE = sys.argv[1] if sys.argv[1:] else "scalar"


@triton.jit
def narrow(x_ptr, out_ptr, SCALAR: tl.constexpr):
    at = 0 if SCALAR else tl.arange(0, 1)
    tl.store(out_ptr + at, tl.load(x_ptr + at).to(tl.float16, fp_downcast_rounding="rtz"))


out = torch.full((1,), torch.nan, dtype=torch.float16, device=DEVICE)
narrow[(1,)](torch.tensor([2051.0], device=DEVICE), out, SCALAR=CASE == "scalar")
assert out.item() == 2050  # float16 has 2050 and 2052, and nothing between them.
