# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "Shifting rows through a clone reads rows already overwritten once compiled"
# url = "https://github.com/pytorch/pytorch/issues/197829"
# requires = { vendor = "cpu" }
#
# # Every row repeats the first, which was copied down the whole tensor.
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^first column: eager (\[[^\]]*\]) compiled (?!\1)'
# ///
import os
import shutil
import sys

import torch

if not shutil.which(os.environ.get("CXX", "g++")):
    print("Inductor needs a C++ compiler")
    sys.exit(77)

# Scalar code is the same on every processor, and spares most of a cold compile.
SCALAR = {"cpp.vec_isa_ok": False}


def age(history):
    older = history[:-1].clone()
    history[1:] = older


want = torch.arange(48.0).reshape(6, 8)
got = want.clone()
age(want)
torch.compile(age, options=SCALAR)(got)
print("first column: eager", want[:, 0].tolist(), "compiled", got[:, 0].tolist())
torch.testing.assert_close(got, want)
print("ok")
