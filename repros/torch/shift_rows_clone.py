# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "Shifting rows through a clone reads rows already overwritten once compiled"
# url = "https://github.com/pytorch/pytorch/issues/197829"
# requires = { vendor = "cpu" }
#
# # Which rows are wrong is up to the C++ compiler, so any first column but the eager one matches.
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

# Scalar code is the same on every processor. With no header to precompile either, a cold compile takes seconds.
QUICK = {"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}


def age(history):
    older = history[:-1].clone()
    history[1:] = older


want = torch.arange(48.0).reshape(6, 8)
got = want.clone()
age(want)
torch.compile(age, options=QUICK)(got)
print("first column: eager", want[:, 0].tolist(), "compiled", got[:, 0].tolist())
torch.testing.assert_close(got, want)
print("ok")
