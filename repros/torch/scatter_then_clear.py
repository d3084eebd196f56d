# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "Clearing the input after a functional scatter also clears the compiled result"
# url = "https://github.com/pytorch/pytorch/issues/198094"
# requires = { vendor = "cpu" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^non-zero entries: eager 40 compiled 0$'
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


def flush(buffer, row):
    merged = torch.select_scatter(buffer, row, 0, 2)
    buffer.zero_()
    return merged


def inputs():
    return torch.arange(1.0, 41.0).reshape(5, 8), torch.full((8,), -1.0)


want = flush(*inputs())
got = torch.compile(flush, options=QUICK)(*inputs())
print("non-zero entries: eager", int(want.count_nonzero()), "compiled", int(got.count_nonzero()))
torch.testing.assert_close(got, want)
print("ok")
