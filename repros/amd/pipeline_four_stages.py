# /// script
# dependencies = ["torch", "triton>=3.5"]
#
# [tool.kernrepro]
# title = "The AMD pipeliner erases a load still in use in a four-load attention loop with num_stages=4"
# url = "https://github.com/triton-lang/triton/issues/9815"
# requires = { vendor = "amd", mode = ["device", "compile"] }
#
# # Python says only that PassManager::run failed; the cause is on stderr.
# [[tool.kernrepro.xfail]]
# when = { vendor = "amd", mode = ["device", "compile"] }
# raises = "RuntimeError"
# match = "'tt\\.load' op operation destroyed but still has uses"
# fixed = { triton = ">=3.7" }
# ///
import torch
import triton
import triton.language as tl


@triton.jit
def biased_attention(q_ptr, k_ptr, v_ptr, bias_ptr, gate_ptr, out_ptr, blocks, N: tl.constexpr):
    tile = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    q = tl.load(q_ptr + tile)
    acc = tl.zeros([N, N], dtype=tl.float32)
    top = tl.full([N], float("-inf"), dtype=tl.float32)
    for block in range(blocks):
        at = block * N * N + tile
        score = tl.dot(q, tl.load(k_ptr + at))
        score += tl.load(bias_ptr + at).to(tl.float32)
        score += tl.load(gate_ptr + at).to(tl.float32)
        new_top = tl.maximum(top, tl.max(score, axis=1))
        weight = tl.exp(score - new_top[:, None])
        acc *= tl.exp(top - new_top)[:, None]
        acc += tl.dot(weight.to(tl.bfloat16), tl.load(v_ptr + at))
        top = new_top
    tl.store(out_ptr + tile, acc)


q = torch.randn(32, 32, dtype=torch.bfloat16, device="cuda")
k, v, bias, gate = (torch.randn(8, 32, 32, dtype=torch.bfloat16, device="cuda") for _ in range(4))
out = torch.empty(32, 32, device="cuda")
biased_attention[(1,)](q, k, v, bias, gate, out, 8, N=32, num_stages=4)

q, k, v, bias, gate = (t.cpu().float() for t in (q, k, v, bias, gate))
scores = q @ k + bias + gate
weights = (scores - scores.amax(dim=(0, 2), keepdim=True)).exp()
torch.testing.assert_close(out.cpu(), (weights @ v).sum(0), rtol=0.05, atol=0.05)
