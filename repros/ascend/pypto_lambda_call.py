# /// script
# dependencies = ["pypto", "torch"]
#
# [tool.kernrepro]
# title = "Calling a lambda in a PyPTO kernel is an internal error of its parser"
# requires = { vendor = "ascend", mode = ["device", "compile"] }
#
# [tool.kernrepro.cases]
# lambda = {}
# def = { args = ["--def"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = ["device", "compile"] }
# raises = "RenderedParserError"
# match = "'Assign' object has no attribute 'decorator_list'"
# ///
"""Adds two matrices with a helper.

PyPTO parses the source of each function that a kernel calls, and takes it for a `def`. The same
helper written as one goes through all its passes.

Seen with PyPTO 0.2.0 in compile mode, where nothing is computed. It has not been run on an NPU.
"""

import os
import sys

import pypto
import torch

DEVICE = os.environ.get("KERNREPRO_DEVICE", "npu")

if "--def" in sys.argv:

    def add(a, b):
        return a + b
else:
    add = lambda a, b: a + b  # noqa: E731


@pypto.frontend.jit(runtime_options={"run_mode": pypto.RunMode.NPU})
def kernel(
    a: pypto.Tensor([], pypto.DT_FP32), b: pypto.Tensor([], pypto.DT_FP32), out: pypto.Tensor([], pypto.DT_FP32)
):
    pypto.set_vec_tile_shapes(32, 32)
    out[:] = add(a, b)


a, b = torch.rand(64, 64), torch.rand(64, 64)
out = torch.zeros(64, 64, device=DEVICE)
kernel(a.to(DEVICE), b.to(DEVICE), out)
torch.testing.assert_close(out.cpu(), a + b)
