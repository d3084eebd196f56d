# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "A plain float16 tl.dot does not compile for compute capability 12.0"
# url = "https://github.com/triton-lang/triton/issues/6087"
# requires = { vendor = "nvidia", mode = ["device", "compile"], arch = "120" }
#
# # A SIGABRT up to 3.2, and a RuntimeError in 3.3.0.
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia", mode = ["device", "compile"] }
# match = 'getMMAVersionSafe.*computeCapability not supported'
# fixed = { triton = ">=3.3.1" }
# ///
import torch
import triton
import triton.language as tl


@triton.jit
def product(a_ptr, b_ptr, out_ptr, N: tl.constexpr):
    tile = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(out_ptr + tile, tl.dot(tl.load(a_ptr + tile), tl.load(b_ptr + tile)))


a = torch.randn(32, 32, dtype=torch.float16, device="cuda")
b = torch.randn(32, 32, dtype=torch.float16, device="cuda")
out = torch.empty(32, 32, device="cuda")
product[(1,)](a, b, out, N=32)
torch.testing.assert_close(out.cpu(), a.cpu().float() @ b.cpu().float(), rtol=1e-3, atol=1e-3)
