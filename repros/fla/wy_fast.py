# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "Does async_commit_group stop fla's wy_fast kernel on MetaX too?"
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
"""flash-linear-attention's recompute_w_u, per chunk: u = M (beta v) and w = M (beta exp(g) k).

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
T, H, BT, BD = 100, 2, 64, 64  # steps, heads, chunk size, tile of a key or value


@triton.jit
def recompute_w_u(
    k_ptr, v_ptr, m_ptr, g_ptr, beta_ptr, w_ptr, u_ptr, T,
    H: tl.constexpr, D: tl.constexpr, BT: tl.constexpr, BD: tl.constexpr,
):  # fmt: skip
    step = tl.program_id(0) * BT + tl.arange(0, BT)
    inside = step < T
    row = step * H + tl.program_id(1)
    tile = row[:, None] * D + tl.arange(0, BD)[None, :]
    m = tl.load(m_ptr + row[:, None] * BT + tl.arange(0, BT)[None, :], mask=inside[:, None], other=0.0)

    beta = tl.load(beta_ptr + row, mask=inside, other=0.0)
    for start in range(0, D, BD):
        v = tl.load(v_ptr + tile + start, mask=inside[:, None], other=0.0)
        u = tl.dot(m, (v * beta[:, None]).to(tl.float16))
        tl.store(u_ptr + tile + start, u.to(tl.float16), mask=inside[:, None])

    gated = beta * tl.exp(tl.load(g_ptr + row, mask=inside, other=0.0))
    for start in range(0, D, BD):
        k = tl.load(k_ptr + tile + start, mask=inside[:, None], other=0.0)
        w = tl.dot(m, (k * gated[:, None]).to(tl.float16))
        tl.store(w_ptr + tile + start, w.to(tl.float16), mask=inside[:, None])


def reference(k, v, m, g, beta):
    w, u = torch.empty_like(k), torch.empty_like(v)
    for start in range(0, T, BT):
        c = slice(start, start + BT)
        square = m[c, :, : len(m[c])]
        w[c] = torch.einsum("ihj,jh,jhd->ihd", square, beta[c] * g[c].exp(), k[c])
        u[c] = torch.einsum("ihj,jh,jhd->ihd", square, beta[c], v[c])
    return w, u


def run(D=128, num_stages=2, **options):
    torch.manual_seed(0)
    k, v = torch.randn(2, T, H, D).half()
    below = (torch.arange(T)[:, None, None] % BT) - torch.arange(BT)
    m = (torch.randn(T, H, BT) * 0.1 * (below > 0) + (below == 0)).half()  # unit lower triangular, as (I + A)^-1 is
    g = torch.cat([chunk.cumsum(0) for chunk in (torch.rand(T, H) * -0.05).split(BT)])
    inputs = (k, v, m, g, torch.rand(T, H))
    w, u = torch.full((2, T, H, D), torch.nan, dtype=torch.float16, device=DEVICE)
    compiled = recompute_w_u[(triton.cdiv(T, BT), H)](
        *(t.to(DEVICE) for t in inputs), w, u, T, H, D, BT, BD, num_warps=4, num_stages=num_stages, **options
    )
    for got, expected in zip((w, u), reference(*(t.double() for t in inputs))):
        torch.testing.assert_close(got.cpu().double(), expected, rtol=5e-3, atol=5e-3)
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
        run(D=BD, **pipeliner)
elif case == "witness":  # Upstream Triton's pipeliner, compiling for NVIDIA, shows what MetaX's copy of it is given.
    assert "async_commit_group" in run().asm["ttgir"], "the kernel has lost its trigger"
    assert "async_commit_group" not in run(num_stages=1).asm["ttgir"], "the workaround has the trigger"
    assert "async_commit_group" not in run(D=BD).asm["ttgir"], "the control has the trigger"
else:
    run()
