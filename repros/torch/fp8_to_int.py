# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "Inductor emits a cast from float8 to an integer, which Triton does not have"
# requires = { vendor = "nvidia", arch = 90 }
#
# [tool.kernrepro.cases]
# default = {}
# through_float = { args = ["--through-float"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# when = { mode = ["device", "compile"] }
# raises = "InductorError"
# match = 'cannot cast fp8e4nv\[.* to .*int32'
# ///
"""Inductor goes through float32 for a cast from an integer to float8, but not for the way back. Eager does both."""

import os
import sys

import torch

device = os.environ.get("KERNREPRO_DEVICE", "cuda")


@torch.compile
def to_integers(x):
    return (x.float() if "--through-float" in sys.argv else x).to(torch.int32)


got = to_integers(torch.arange(16).to(torch.float8_e4m3fn).to(device))
torch.testing.assert_close(got.cpu(), torch.arange(16, dtype=torch.int32))
