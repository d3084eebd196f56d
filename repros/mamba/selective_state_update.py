# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "Mamba's selective state update aborts LLVM on NVIDIA cards below compute capability 7.0"
# url = "https://github.com/state-spaces/mamba/issues/173"
#
# [tool.kernrepro.cases]
# kernel = {}
# no_reduction = { args = ["no_reduction"], role = "control" }
# torch = { args = ["torch"], role = "workaround", requires = { mode = ["device", "interpret"] } }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia", arch = "<70", mode = ["device", "compile"] }
# signal = "SIGABRT"
# match = 'LLVM ERROR: Cannot select: intrinsic %llvm\.nvvm\.shfl\.sync\.bfly\.i32'
# fixed = { triton = ">=3.0.0" }
# ///
"""One decoding step of Mamba: the state advances in place, and the output is read from it.

The sum over the state becomes a `shfl.sync`, which Triton 2 asks LLVM to select without the PTX
version that has it. LLVM then aborts the whole Python process.
"""

import argparse
import functools
import os

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
BATCH, DIM, STATES = 3, 40, 16


@triton.jit
def advance(
    state_ptr, x_ptr, dt_ptr, dt_bias_ptr, a_ptr, b_ptr, c_ptr, d_ptr, z_ptr, out_ptr, dim,
    STATES: tl.constexpr, BLOCK: tl.constexpr, REDUCE: tl.constexpr,
):  # fmt: skip
    batch = tl.program_id(1)
    channel = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = channel < dim
    row = batch * dim + channel
    n = tl.arange(0, STATES)

    x = tl.load(x_ptr + row, mask=inside, other=0.0)
    dt = tl.load(dt_ptr + row, mask=inside, other=0.0) + tl.load(dt_bias_ptr + channel, mask=inside, other=0.0)
    dt = tl.where(dt <= 20.0, tl.log(1 + tl.exp(dt)), dt)
    a = tl.load(a_ptr + channel[:, None] * STATES + n[None, :], mask=inside[:, None], other=0.0)
    b = tl.load(b_ptr + batch * STATES + n)
    cells = state_ptr + row[:, None] * STATES + n[None, :]
    state = tl.load(cells, mask=inside[:, None], other=0.0) * tl.exp(dt[:, None] * a) + (dt * x)[:, None] * b[None, :]
    tl.store(cells, state, mask=inside[:, None])
    if REDUCE:
        out = tl.sum(state * tl.load(c_ptr + batch * STATES + n)[None, :], axis=1)
        out += x * tl.load(d_ptr + channel, mask=inside, other=0.0)
        z = tl.load(z_ptr + row, mask=inside, other=0.0)
        tl.store(out_ptr + row, out * z / (1 + tl.exp(-z)), mask=inside)


def read_out(state, x, c, d, z):
    return ((state * c[:, None, :]).sum(-1) + d * x) * F.silu(z)


def with_triton(state, x, dt, dt_bias, a, b, c, d, z, reduce=True):
    out = torch.full_like(x, torch.nan)
    grid = (triton.cdiv(DIM, 32), BATCH)
    advance[grid](state, x, dt, dt_bias, a, b, c, d, z, out, DIM, STATES=STATES, BLOCK=32, REDUCE=reduce, num_warps=4)
    return out if reduce else read_out(state, x, c, d, z)


def with_torch(state, x, dt, dt_bias, a, b, c, d, z):
    """The workaround. The caller keeps `state` for the next token, so it has to change in place."""
    dt = F.softplus(dt + dt_bias)[:, :, None]
    state.mul_(torch.exp(dt * a)).add_(dt * x[:, :, None] * b[:, None, :])
    return read_out(state, x, c, d, z)


def reference(state, x, dt, dt_bias, a, b, c, d, z):
    step = (dt + dt_bias).exp().log1p()
    state = state * torch.einsum("bd,dn->bdn", step, a).exp() + torch.einsum("bd,bn,bd->bdn", step, b, x)
    return state, (torch.einsum("bdn,bn->bd", state, c) + d * x) * z * z.sigmoid()


UPDATES = {"kernel": with_triton, "no_reduction": functools.partial(with_triton, reduce=False), "torch": with_torch}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("case", nargs="?", default="kernel", choices=UPDATES)
update = UPDATES[parser.parse_args().case]

torch.manual_seed(0)
expected_state = torch.randn(BATCH, DIM, STATES).double()
state = expected_state.float().to(DEVICE)
a, (dt_bias, d) = -torch.rand(DIM, STATES), torch.randn(2, DIM)
for _token in range(2):  # The second token starts from the state that the first one left.
    (x, dt, z), (b, c) = torch.randn(3, BATCH, DIM), torch.randn(2, BATCH, STATES)
    inputs = (x, dt, dt_bias, a, b, c, d, z)
    out = update(state, *(t.to(DEVICE) for t in inputs))
    expected_state, expected = reference(expected_state, *(t.double() for t in inputs))
    torch.testing.assert_close(state.cpu().double(), expected_state, rtol=3e-4, atol=1e-3)
    torch.testing.assert_close(out.cpu().double(), expected, rtol=3e-4, atol=1e-3)
