# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "Does async_commit_group stop fla's chunk_delta_h kernel on MetaX too?"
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
"""flash-linear-attention's chunk_gated_delta_rule_fwd_h, which carries the state from chunk to chunk.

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
H, K, V, BT, BV = 2, 64, 64, 64, 32  # heads, key size, value size, chunk size, tile of a value


# CHUNKS is a constant because the interpreter of Triton 3.6 cannot loop up to an argument under NumPy 2.4.
@triton.jit
def carry_state(
    k_ptr, w_ptr, u_ptr, g_ptr, first_ptr, h_ptr, new_ptr, last_ptr, T,
    CHUNKS: tl.constexpr, H: tl.constexpr, K: tl.constexpr, V: tl.constexpr, BT: tl.constexpr, BV: tl.constexpr,
):  # fmt: skip
    value = tl.program_id(0) * BV + tl.arange(0, BV)
    head = tl.program_id(1)
    key = tl.arange(0, K)
    cells = (head * K + key[:, None]) * V + value[None, :]

    state = tl.load(first_ptr + cells)
    for chunk in range(CHUNKS):
        step = chunk * BT + tl.arange(0, BT)
        inside = step < T
        row = step * H + head
        tile = row[:, None] * V + value[None, :]
        tl.store(h_ptr + chunk * H * K * V + cells, state.to(tl.float16))

        w = tl.load(w_ptr + row[:, None] * K + key[None, :], mask=inside[:, None], other=0.0)
        new = tl.load(u_ptr + tile, mask=inside[:, None], other=0.0) - tl.dot(w, state.to(tl.float16))
        tl.store(new_ptr + tile, new.to(tl.float16), mask=inside[:, None])

        g = tl.load(g_ptr + row, mask=inside, other=0.0)
        g_end = tl.load(g_ptr + (tl.minimum(chunk * BT + BT, T) - 1) * H + head)
        k = tl.load(k_ptr + row[None, :] * K + key[:, None], mask=inside[None, :], other=0.0)
        state = state * tl.exp(g_end) + tl.dot(k, (new * tl.exp(g_end - g)[:, None]).to(tl.float16))
    tl.store(last_ptr + cells, state)


def reference(k, w, u, g, state):
    """The state before each chunk, the corrected values, and the last state."""
    h, new = [], []
    for kc, wc, uc, gc in zip(k.split(BT), w.split(BT), u.split(BT), g.split(BT)):
        h.append(state)
        new.append(uc - torch.einsum("thk,hkv->thv", wc, state))
        state = gc[-1, :, None, None].exp() * state + torch.einsum("th,thk,thv->hkv", (gc[-1] - gc).exp(), kc, new[-1])
    return torch.stack(h), torch.cat(new), state


def run(T=150, num_stages=2, **options):
    torch.manual_seed(0)
    chunks = triton.cdiv(T, BT)
    k, w = torch.nn.functional.normalize(torch.randn(2, T, H, K), dim=-1).half()
    g = torch.cat([chunk.cumsum(0) for chunk in (torch.rand(T, H) * -0.05).split(BT)])
    inputs = (k, w, torch.randn(T, H, V).half(), g, torch.randn(H, K, V))
    h = torch.full((chunks, H, K, V), torch.nan, dtype=torch.float16, device=DEVICE)
    new = torch.full((T, H, V), torch.nan, dtype=torch.float16, device=DEVICE)
    last = torch.full((H, K, V), torch.nan, device=DEVICE)
    compiled = carry_state[(V // BV, H)](
        *(t.to(DEVICE) for t in inputs), h, new, last, T, chunks, H, K, V, BT, BV,
        num_warps=4, num_stages=num_stages, **options,
    )  # fmt: skip
    for got, expected in zip((h, new, last), reference(*(t.double() for t in inputs))):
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
        run(T=BT, **pipeliner)
elif case == "witness":  # Upstream Triton's pipeliner, compiling for NVIDIA, shows what MetaX's copy of it is given.
    assert "async_commit_group" in run().asm["ttgir"], "the kernel has lost its trigger"
    assert "async_commit_group" not in run(num_stages=1).asm["ttgir"], "the workaround has the trigger"
    assert "async_commit_group" not in run(T=BT).asm["ttgir"], "the control has the trigger"
else:
    run()
