"""A block of gated linear attention, as it might be attached to a bug report.

The block is a norm, a rotary embedding, attention within chunks, and a gated activation. Each step has a Triton
kernel and a reference in torch. With Triton 3.6.0 for sm_90, one of the kernels does not compile.
"""

import argparse
import math
import os
from dataclasses import dataclass

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
EPS = 1e-6


@dataclass
class Config:
    batch: int = 2
    heads: int = 2
    length: int = 128
    head_dim: int = 16
    chunk: int = 64
    rope_base: float = 10000.0

    @property
    def rows(self):
        return self.batch * self.heads * self.length


@triton.jit
def rms_norm_kernel(x_ptr, weight_ptr, y_ptr, width, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    column = tl.arange(0, BLOCK)
    inside = column < width
    x = tl.load(x_ptr + row * width + column, mask=inside, other=0.0)
    scale = 1 / tl.sqrt(tl.sum(x * x, axis=0) / width + eps)
    weight = tl.load(weight_ptr + column, mask=inside)
    tl.store(y_ptr + row * width + column, x * scale * weight, mask=inside)


@triton.jit
def rotary_kernel(x_ptr, cos_ptr, sin_ptr, y_ptr, length, HALF: tl.constexpr):
    row = tl.program_id(0)
    position = row % length
    column = tl.arange(0, HALF)
    cos = tl.load(cos_ptr + position * HALF + column)
    sin = tl.load(sin_ptr + position * HALF + column)
    first = tl.load(x_ptr + row * 2 * HALF + column)
    second = tl.load(x_ptr + row * 2 * HALF + HALF + column)
    tl.store(y_ptr + row * 2 * HALF + column, first * cos - second * sin)
    tl.store(y_ptr + row * 2 * HALF + HALF + column, first * sin + second * cos)


@triton.jit
def chunk_scores_kernel(
    q_ptr,
    k_ptr,
    gate_ptr,
    scores_ptr,
    scale,
    length,
    CHUNK: tl.constexpr,
    DIM: tl.constexpr,
    CAUSAL: tl.constexpr,
):
    # One program takes one chunk of one head.
    # The gate is the logarithm of a decay, so its running sum is the decay so far.
    chunk = tl.program_id(0)
    head = tl.program_id(1)
    start = head * length + chunk * CHUNK
    rows = tl.arange(0, CHUNK)
    dims = tl.arange(0, DIM)
    q = tl.load(q_ptr + (start + rows[:, None]) * DIM + dims[None, :])
    k = tl.load(k_ptr + (start + rows[None, :]) * DIM + dims[:, None])
    q = q * scale
    gate = tl.load(gate_ptr + start + rows[:, None])
    decay = tl.exp(tl.cumsum(gate, axis=0))
    scores = decay * tl.dot(q, k)
    if CAUSAL:
        causal = rows[:, None] >= rows[None, :]
        scores = tl.where(causal, scores, 0.0)
    tl.store(scores_ptr + (start + rows[:, None]) * CHUNK + rows[None, :], scores)


@triton.jit
def swiglu_kernel(gate_ptr, up_ptr, out_ptr, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    gate = tl.load(gate_ptr + at, mask=inside)
    up = tl.load(up_ptr + at, mask=inside)
    tl.store(out_ptr + at, gate * tl.sigmoid(gate) * up, mask=inside)


def rms_norm(x, weight):
    y = torch.empty_like(x)
    width = x.shape[-1]
    rms_norm_kernel[(x.numel() // width,)](x, weight, y, width, EPS, BLOCK=triton.next_power_of_2(width))
    return y


def rotary_tables(config):
    half = config.head_dim // 2
    frequencies = config.rope_base ** (-torch.arange(half) / half)
    angles = torch.arange(config.length)[:, None] * frequencies[None, :]
    return angles.cos().to(DEVICE), angles.sin().to(DEVICE)


def rotary(x, cos, sin, config):
    y = torch.empty_like(x)
    rotary_kernel[(config.rows,)](x, cos, sin, y, config.length, HALF=config.head_dim // 2)
    return y


def chunk_scores(q, k, gate, config, causal=True):
    assert config.length % config.chunk == 0, "the length must be a whole number of chunks"
    scores = torch.empty(*q.shape[:-1], config.chunk, device=q.device)
    grid = (config.length // config.chunk, config.batch * config.heads)
    chunk_scores_kernel[grid](
        q,
        k,
        gate,
        scores,
        1 / math.sqrt(config.head_dim),
        config.length,
        CHUNK=config.chunk,
        DIM=config.head_dim,
        CAUSAL=causal,
        num_warps=4,
    )
    return scores


def swiglu(gate, up):
    out = torch.empty_like(gate)
    swiglu_kernel[(triton.cdiv(gate.numel(), 256),)](gate, up, out, gate.numel(), BLOCK=256)
    return out


def in_chunks(x, config):
    return x.reshape(config.batch, config.heads, -1, config.chunk, x.shape[-1])


def block(inputs, config):
    cos, sin = rotary_tables(config)
    q = rotary(rms_norm(inputs["q"], inputs["weight"]), cos, sin, config)
    k = rotary(rms_norm(inputs["k"], inputs["weight"]), cos, sin, config)
    scores = chunk_scores(q, k, inputs["gate"], config)
    mixed = in_chunks(scores, config) @ in_chunks(inputs["v"], config)
    return swiglu(mixed.reshape(q.shape), inputs["v"])


def reference(inputs, config):
    cos, sin = rotary_tables(config)

    def prepare(x):
        x = x * (x.square().mean(-1, keepdim=True) + EPS).rsqrt() * inputs["weight"]
        first, second = x.chunk(2, dim=-1)
        return in_chunks(torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1), config)

    q, k = prepare(inputs["q"]), prepare(inputs["k"])
    decay = in_chunks(inputs["gate"][..., None], config).cumsum(-2).exp()
    scores = (decay * (q @ k.transpose(-1, -2)) / math.sqrt(config.head_dim)).tril()
    mixed = (scores @ in_chunks(inputs["v"], config)).reshape(inputs["v"].shape)
    return F.silu(mixed) * inputs["v"]


def make_inputs(config, seed):
    torch.manual_seed(seed)
    shape = (config.batch, config.heads, config.length, config.head_dim)
    inputs = {name: torch.randn(shape) for name in ("q", "k", "v")}
    inputs["gate"] = F.logsigmoid(torch.randn(shape[:-1])) / 16
    inputs["weight"] = torch.rand(config.head_dim) + 0.5
    return {name: tensor.to(DEVICE) for name, tensor in inputs.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=128)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true")
    args = parser.parse_args()

    config = Config(length=args.length)
    inputs = make_inputs(config, args.seed)
    if args.verbose:
        for name, tensor in inputs.items():
            print(f"{name}: {tuple(tensor.shape)} {tensor.dtype}")
    result = block(inputs, config)
    expected = reference(inputs, config)
    torch.testing.assert_close(result.cpu(), expected.cpu(), rtol=0.05, atol=0.1)
    print("the block agrees with its reference")


if __name__ == "__main__":
    main()
