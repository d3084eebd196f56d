# /// script
# dependencies = ["torch", "triton>=3.5"]
#
# [tool.kernrepro]
# title = "AMD range analysis folds a comparison with a histogram to a constant"
# url = "https://github.com/triton-lang/triton/pull/11577"
# requires = { vendor = "amd", mode = ["device", "compile"] }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "amd", mode = ["device", "compile"], triton = ">=3.8" }
# raises = "AssertionError"
# match = '^AssertionError: the histogram was optimised away'
# fixed = { triton = ">=3.9" }
# ///
import torch
import triton
import triton.language as tl


@triton.jit
def bins_in_use(ids_ptr, used_ptr, N: tl.constexpr, BINS: tl.constexpr):
    counts = tl.histogram(tl.load(ids_ptr + tl.arange(0, N)), BINS)
    tl.store(used_ptr + tl.arange(0, BINS), (counts > 0).to(tl.int32))


ids = torch.randint(0, 32, (256,), dtype=torch.int32, device="cuda")
used = torch.empty(64, dtype=torch.int32, device="cuda")
compiled = bins_in_use[(1,)](ids, used, N=256, BINS=64)
# The result depends on the input, so the histogram has to survive optimisation.
assert "tt.histogram" in compiled.asm["ttgir"], "the histogram was optimised away"
torch.testing.assert_close(used.cpu(), (torch.bincount(ids.cpu(), minlength=64) > 0).int())
