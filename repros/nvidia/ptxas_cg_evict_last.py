# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "A load with cache_modifier .cg and evict_last yields PTX that ptxas rejects"
# url = "https://github.com/vllm-project/vllm/issues/15619"
# requires = { vendor = "nvidia", mode = ["device", "compile"], arch = ">=70" }
#
# # A RuntimeError up to 3.2, and a PTXASError from 3.3.
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia", mode = ["device", "compile"] }
# match = "Modifier '\\.evict_last' cannot be combined with modifier '\\.cg'"
# ///
import torch
import triton
import triton.language as tl


@triton.jit
def hinted_copy(src_ptr, dst_ptr, N: tl.constexpr):
    i = tl.arange(0, N)
    data = tl.load(src_ptr + i, cache_modifier=".cg", eviction_policy="evict_last")
    tl.store(dst_ptr + i, data)


src = torch.randn(128, device="cuda")
dst = torch.empty_like(src)
hinted_copy[(1,)](src, dst, N=128)
torch.testing.assert_close(dst, src)
