# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "Inductor emits a cast from an integer to AMD's float8, which Triton does not have"
# url = "https://github.com/pytorch/pytorch/pull/197905"
# requires = { vendor = "amd", arch = "gfx942" }
#
# [tool.kernrepro.cases]
# default = {}
# through_float = { args = ["--through-float"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = ["device", "compile"] }
# raises = "InductorError"
# match = 'cannot cast int32\[.* to .*fp8e4b8'
# ///
"""Inductor goes through float32 only for the two OCP types of float8, and not for the fnuz types of gfx942."""

import os
import sys

import torch

device = os.environ.get("KERNREPRO_DEVICE", "cuda")


@torch.compile
def to_float8(x):
    return (x.float() if "--through-float" in sys.argv else x).to(torch.float8_e4m3fnuz)


got = to_float8(torch.arange(16, dtype=torch.int32, device=device))
torch.testing.assert_close(got.cpu().float(), torch.arange(16.0))
