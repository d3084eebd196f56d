# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "tl.cumsum with num_ctas=2 trips an assertion in the scan lowering"
# url = "https://github.com/triton-lang/triton/issues/11829"
# requires = { vendor = "nvidia", mode = ["device", "compile"], arch = ">=90" }
#
# # nvidia/cumsum_times_dot trips the same assertion; the IR that follows it tells the two apart.
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia", mode = ["device", "compile"], triton = ">=3.3,<3.9" }
# raises = "RuntimeError"
# match = ['ScanOpToLLVM\.cpp.*numScanBlocks \* numParallelBlocks', '"ttg\.num-ctas" = 2 ']
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia", mode = ["device", "compile"], triton = "<3.3" }
# signal = "SIGABRT"
# match = 'ScanOpToLLVM\.cpp.*numScanBlocks \* numParallelBlocks'
#
# # The assertion has become a diagnostic, and the kernel still does not compile.
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia", mode = ["device", "compile"], triton = ">=3.9" }
# raises = "RuntimeError"
# match = 'unsupported scan layout'
# ///
import torch
import triton
import triton.language as tl


@triton.jit
def prefix_sum(src_ptr, dst_ptr, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(dst_ptr + i, tl.cumsum(tl.load(src_ptr + i), axis=0))


src = torch.rand(2048, device="cuda")
dst = torch.empty_like(src)
prefix_sum[(1,)](src, dst, N=2048, num_ctas=2)
torch.testing.assert_close(dst.cpu(), src.cpu().cumsum(0), rtol=1e-4, atol=1e-4)
