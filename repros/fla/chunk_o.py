# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "Does async_commit_group stop fla's chunk_o kernel on MetaX too?"
#
# [tool.kernrepro.cases]
# default = { requires = { mode = ["device", "interpret"] } }
# empty_pipeline = { args = ["empty_pipeline"], requires = { vendor = "metax", mode = ["device", "compile"] } }
# no_maca_mma = { env = { TRITON_DISABLE_MACA_OPT_MMA = "1" }, requires = { vendor = "metax", mode = ["device", "compile"] } }
# one_stage = { args = ["one_stage"], role = "workaround", requires = { mode = ["device", "interpret"] } }
# one_trip = { args = ["one_trip"], role = "control", requires = { mode = ["device", "interpret"] } }
# witness = { args = ["witness"], role = "control", requires = { vendor = "nvidia", mode = "compile", arch = ">=80" } }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "metax", mode = ["device", "compile"] }
# cases = ["empty_pipeline", "no_maca_mma"]
# raises = "RuntimeError"
# match = "failed to legalize operation '(triton_gpu|ttg)\\.async_commit_group'"
# ///
"""flash-linear-attention's chunk_fwd_o: the output, from the state before a chunk and attention within it.

It runs beside the kkt kernel, which MetaX's Triton cannot compile once upstream's loop pipeliner
has put `async_commit_group` into it. `pipeline=""` and TRITON_DISABLE_MACA_OPT_MMA=1 each select that
pipeliner, and the witness shows that it puts the op into this kernel too. So MetaX's source says
that those two cases fail, though nobody has reported it.
"""

import argparse
import os

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
# MetaX has two loop pipeliners. The control and the workaround must hold under both.
PIPELINERS = [{}, {"pipeline": ""}] if "metax" in triton.backends.backends else [{}]
T, H, V, BT, BK, BV = 100, 2, 64, 64, 32, 32  # steps, heads, value size, chunk size, tiles of a key and a value


@triton.jit
def chunk_o(
    q_ptr, k_ptr, v_ptr, h_ptr, g_ptr, o_ptr, scale, T,
    H: tl.constexpr, K: tl.constexpr, V: tl.constexpr, BT: tl.constexpr, BK: tl.constexpr, BV: tl.constexpr,
):  # fmt: skip
    value = tl.program_id(0) * BV + tl.arange(0, BV)
    chunk, head = tl.program_id(1), tl.program_id(2)
    step = chunk * BT + tl.arange(0, BT)
    inside = step < T
    row = step * H + head

    carried = tl.zeros((BT, BV), dtype=tl.float32)
    scores = tl.zeros((BT, BT), dtype=tl.float32)
    for start in range(0, K, BK):
        key = start + tl.arange(0, BK)
        q = tl.load(q_ptr + row[:, None] * K + key[None, :], mask=inside[:, None], other=0.0)
        k = tl.load(k_ptr + row[None, :] * K + key[:, None], mask=inside[None, :], other=0.0)
        h = tl.load(h_ptr + ((chunk * H + head) * K + key[:, None]) * V + value[None, :])
        carried += tl.dot(q, h)
        scores += tl.dot(q, k)

    g = tl.load(g_ptr + row, mask=inside, other=0.0)
    scores = tl.where(step[:, None] >= step[None, :], scores * tl.exp(g[:, None] - g[None, :]), 0.0)
    tile = row[:, None] * V + value[None, :]
    v = tl.load(v_ptr + tile, mask=inside[:, None], other=0.0)
    o = carried * tl.exp(g)[:, None] * scale + tl.dot(scores.to(tl.float16), v) * scale
    tl.store(o_ptr + tile, o.to(tl.float16), mask=inside[:, None])


def reference(q, k, v, h, g):
    """Token by token: the state decays, takes in one key and value, and is read."""
    o = torch.empty_like(v)
    for t in range(T):
        if t % BT == 0:
            state, before = h[t // BT], 0
        state = state * (g[t] - before).exp()[:, None, None] + k[t, :, :, None] * v[t, :, None, :]
        o[t], before = (q[t, :, :, None] * state).sum(1), g[t]
    return o / q.shape[-1] ** 0.5


def run(K=128, num_stages=3, **options):
    torch.manual_seed(0)
    chunks = triton.cdiv(T, BT)
    k = torch.nn.functional.normalize(torch.randn(T, H, K), dim=-1).half()
    g = torch.cat([chunk.cumsum(0) for chunk in (torch.rand(T, H) * -0.05).split(BT)])
    inputs = (torch.randn(T, H, K).half(), k, torch.randn(T, H, V).half(), torch.randn(chunks, H, K, V).half(), g)
    o = torch.full((T, H, V), torch.nan, dtype=torch.float16, device=DEVICE)
    compiled = chunk_o[(V // BV, chunks, H)](
        *(t.to(DEVICE) for t in inputs), o, K**-0.5, T, H, K, V, BT, BK, BV,
        num_warps=2, num_stages=num_stages, **options,
    )  # fmt: skip
    torch.testing.assert_close(o.cpu().double(), reference(*(t.double() for t in inputs)), rtol=5e-3, atol=5e-3)
    return compiled


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("case", nargs="?", choices=["empty_pipeline", "one_stage", "one_trip", "witness"])
case = parser.parse_args().case

if case == "empty_pipeline":
    run(pipeline="")
elif case == "one_stage":
    for pipeliner in PIPELINERS:
        run(num_stages=1, **pipeliner)
elif case == "one_trip":
    for pipeliner in PIPELINERS:
        run(K=BK, **pipeliner)
elif case == "witness":  # Upstream Triton's pipeliner, compiling for NVIDIA, shows what MetaX's copy of it is given.
    assert "async_commit_group" in run().asm["ttgir"], "the kernel has lost its trigger"
    assert "async_commit_group" not in run(num_stages=1).asm["ttgir"], "the workaround has the trigger"
    assert "async_commit_group" not in run(K=BK).asm["ttgir"], "the control has the trigger"
else:
    run()
