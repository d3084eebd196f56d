"""The small scripts that the benchmarks run. Each has constants of its own, and checks its values."""

from __future__ import annotations

_TRITON_HEAD = """\
import os

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cuda")
"""
_TRITON = (
    """
@triton.jit
def axpy(x, y, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) * NUMBER + tl.load(y + at))

x, y, out = torch.rand(512), torch.rand(512), torch.empty(512, device=device)
axpy[(4,)](x.to(device), y.to(device), out, BLOCK=128)
assert torch.allclose(out.cpu(), x * NUMBER + y)
""",
    """
@triton.jit
def softmax(x, out, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + at) / NUMBER
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, powers / tl.sum(powers, 0))

x, out = torch.rand(4, 64), torch.empty(4, 64, device=device)
softmax[(4,)](x.to(device), out, WIDTH=64)
assert torch.allclose(out.cpu(), (x / NUMBER).softmax(1), atol=1e-5)
""",
    """
@triton.jit
def matmul(a, b, out, N: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at)) + NUMBER)

a, b, out = torch.rand(32, 32).half(), torch.rand(32, 32).half(), torch.empty(32, 32, device=device)
matmul[(1,)](a.to(device), b.to(device), out, N=32)
assert torch.allclose(out.cpu(), a.float() @ b.float() + NUMBER, atol=0.05)
""",
    """
@triton.jit
def scan(x, out, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(out + at, tl.cumsum(tl.load(x + at) + NUMBER, 0))

x, out = torch.rand(128), torch.empty(128, device=device)
scan[(1,)](x.to(device), out, N=128)
assert torch.allclose(out.cpu(), (x + NUMBER).cumsum(0), rtol=1e-4)
""",
)
_JAX_HEAD = """\
import jax
import jax.numpy as jnp
import numpy as np

x = np.linspace(0, 1, 64, dtype=np.float32).reshape(8, 8)
"""
_JAX = (
    "assert np.allclose(jax.jit(lambda v: v * NUMBER + 1)(x), x * NUMBER + 1)\n",
    "assert np.allclose(jax.jit(lambda v: jnp.tanh(v / NUMBER).sum(0))(x), np.tanh(x / NUMBER).sum(0), rtol=1e-4)\n",
    "assert np.allclose(jax.jit(jax.grad(lambda v: (v * v * NUMBER).sum()))(x), 2 * NUMBER * x)\n",
    "assert np.allclose(jax.jit(jax.vmap(lambda v: v.max() + NUMBER))(x), x.max(1) + NUMBER)\n",
)

#: What a warm parent imports for each kind.
IMPORTS = {"triton": ("torch", "triton", "triton.language"), "jax": ("jax", "jax.numpy", "numpy")}


def usual_count(kind: str, device: str) -> int:
    return 100 if (kind, device) == ("triton", "cpu") else 40


def scripts(kind: str, count: int, before: str = "", after: str = "") -> dict[str, str]:
    """By file name. `before` goes between the imports and the work, and `after` goes last."""
    head, bodies = (_TRITON_HEAD, _TRITON) if kind == "triton" else (_JAX_HEAD, _JAX)
    works = (bodies[n % len(bodies)].replace("NUMBER", f"{n + 2}.0") for n in range(count))
    return {f"case_{n:03}.py": head + before + work + after for n, work in enumerate(works)}
