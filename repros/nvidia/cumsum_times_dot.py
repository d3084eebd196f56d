# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "A column cumsum multiplied by a dot result trips an assertion in the scan lowering"
# url = "https://github.com/triton-lang/triton/issues/7817"
# requires = { vendor = "nvidia", mode = ["device", "compile"], arch = ">=80" }
#
# # nvidia/cumsum_two_ctas trips the same assertion; the IR that follows it tells the two apart.
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia", mode = ["device", "compile"], triton = ">=3.3" }
# raises = "RuntimeError"
# match = ['ScanOpToLLVM\.cpp.*numScanBlocks \* numParallelBlocks', '"ttg\.num-ctas" = 1 ']
# fixed = { triton = ">=3.7" }
# ///
import torch
import triton
import triton.language as tl


@triton.jit
def weighted_scores(a_ptr, b_ptr, w_ptr, out_ptr, N: tl.constexpr, K: tl.constexpr):
    n = tl.arange(0, N)
    k = tl.arange(0, K)
    a = tl.load(a_ptr + n[:, None] * K + k[None, :])
    b = tl.load(b_ptr + k[:, None] * N + n[None, :])
    running = tl.cumsum(tl.load(w_ptr + n[:, None]), axis=0)
    tl.store(out_ptr + n[:, None] * N + n[None, :], running * tl.dot(a, b))


a = torch.randn(64, 16, device="cuda")
b = torch.randn(16, 64, device="cuda")
w = torch.rand(64, 1, device="cuda")
out = torch.empty(64, 64, device="cuda")
weighted_scores[(1,)](a, b, w, out, N=64, K=16, num_warps=4)
torch.testing.assert_close(out.cpu(), w.cpu().cumsum(0) * (a.cpu() @ b.cpu()), rtol=0.01, atol=1.0)  # TF32
