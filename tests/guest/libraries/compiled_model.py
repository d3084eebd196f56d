"""Models under `torch.compile`, forward and backward, with fixed and with dynamic shapes. It needs a card."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def add_bias(x, bias, out, count, stride, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at * stride, mask=at < count)
    if bias is not None:
        value += tl.load(bias)
    tl.store(out + at, value, mask=at < count)


def language_model(tokens, table, scale):
    hidden = F.dropout(F.layer_norm(F.embedding(tokens, table), scale.shape, scale), 0.1)
    return F.cross_entropy((F.gelu(hidden) @ table.t()).float(), tokens)


def statistics(x, factor):
    ranked = x.cumsum(-1) + x.sort(-1)[0] + x.argmax(-1, keepdim=True) + x.amax(0)
    return (ranked.double().tanh() * factor).var(), x > 0, x.to(torch.float8_e4m3fn)


def with_own_kernel(x):
    out = torch.empty_like(x)
    add_bias[(triton.cdiv(x.numel(), 128),)](x, None, out, x.numel(), 1, BLOCK=128)
    return out.relu()


table = torch.randn(1000, 256, device="cuda", dtype=torch.bfloat16, requires_grad=True)
scale = torch.ones(256, device="cuda", dtype=torch.bfloat16, requires_grad=True)
torch.compile(language_model)(torch.randint(1000, (70,), device="cuda"), table, scale).backward()
x = torch.randn(34, 100, device="cuda")
torch.compile(statistics)(x.flatten()[1:3301].view(33, 100), 0.5)
torch.compile(lambda x, factor: (x * factor).softmax(-1).t().contiguous(), dynamic=True)(x, 0.25)
torch.compile(with_own_kernel)(x)
torch.compile(
    lambda x: (x @ x.t()).relu(), options={"max_autotune_gemm": True, "max_autotune_gemm_backends": "TRITON"}
)(x[:16, :16].half())
