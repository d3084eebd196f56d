# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "Compiled any() on uint8 returns bool where eager returns uint8"
# url = "https://github.com/pytorch/pytorch/issues/198081"
# requires = { vendor = "cpu" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = "'dtype' do not match: torch\\.bool != torch\\.uint8"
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


def rows_in_use(mask):
    return mask.any(dim=1)


mask = torch.zeros(4, 5, dtype=torch.uint8)
mask[1, 2] = 7
mask[3, 0] = 1

want = rows_in_use(mask)
got = torch.compile(rows_in_use, options=QUICK)(mask)
torch.testing.assert_close(got, want)
print("ok")
