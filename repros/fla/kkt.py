# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "MetaX's Triton cannot legalize async_commit_group in fla's kkt kernel"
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
#
# # The report named no option, so the default case is expected to fail on the reported build alone.
# [[tool.kernrepro.xfail]]
# when = { vendor = "metax", sdk = "==3.5.3.18", triton = "==3.0.*" }
# cases = ["default"]
# raises = "RuntimeError"
# match = "failed to legalize operation '(triton_gpu|ttg)\\.async_commit_group'"
# ///
"""flash-linear-attention's chunk_scaled_dot_kkt: A[i, j] = beta[i] exp(g[i] - g[j]) <k[i], k[j]> for j < i.

Upstream's loop pipeliner turns the load of k into an asynchronous copy, and MetaX's `make_mlir`
stage has no lowering for `async_commit_group`. That takes all of: pointers aligned to 16 bytes,
BK < K, and two or more stages. `pipeline=""` and TRITON_DISABLE_MACA_OPT_MMA=1 each select that
pipeliner. By MetaX's source their default one does not emit the op, so default options may pass.

Reported on a C500 with MACA 3.5.3.18, Triton 3.0 and fla 0.4.0.
"""

import argparse
import os

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
# MetaX has two loop pipeliners. The control and the workaround must hold under both.
PIPELINERS = [{}, {"pipeline": ""}] if "metax" in triton.backends.backends else [{}]
T, H, K, BT = 100, 2, 128, 64  # steps, heads, key size, chunk size


@triton.jit
def kkt(k_ptr, g_ptr, beta_ptr, a_ptr, T, H: tl.constexpr, K: tl.constexpr, BT: tl.constexpr, BK: tl.constexpr):
    step = tl.program_id(0) * BT + tl.arange(0, BT)
    inside = step < T
    row = step * H + tl.program_id(1)

    a = tl.zeros((BT, BT), dtype=tl.float32)
    for start in range(0, K, BK):
        k = tl.load(k_ptr + row[:, None] * K + (start + tl.arange(0, BK))[None, :], mask=inside[:, None], other=0.0)
        a += tl.dot(k, tl.trans(k))

    g = tl.load(g_ptr + row, mask=inside, other=0.0)
    beta = tl.load(beta_ptr + row, mask=inside, other=0.0)
    a = tl.where(step[:, None] > step[None, :], a * tl.exp(g[:, None] - g[None, :]) * beta[:, None], 0.0)
    tl.store(a_ptr + row[:, None] * BT + tl.arange(0, BT)[None, :], a, mask=inside[:, None])


def reference(k, g, beta):
    a = torch.zeros(T, H, BT, dtype=torch.float64)
    for t in range(T):
        earlier = slice(t - t % BT, t)
        a[t, :, : t % BT] = (beta[t] * (g[t] - g[earlier]).exp() * (k[t] * k[earlier]).sum(-1)).T
    return a


def run(BK=32, num_stages=2, **options):
    torch.manual_seed(0)
    k = torch.nn.functional.normalize(torch.randn(T, H, K), dim=-1).half()
    g = torch.cat([chunk.cumsum(0) for chunk in (torch.rand(T, H) * -0.05).split(BT)])
    inputs = (k, g, torch.rand(T, H))
    a = torch.full((T, H, BT), torch.nan, device=DEVICE)
    compiled = kkt[(triton.cdiv(T, BT), H)](
        *(t.to(DEVICE) for t in inputs), a, T, H, K, BT, BK, num_warps=4, num_stages=num_stages, **options
    )
    torch.testing.assert_close(a.cpu().double(), reference(*(t.double() for t in inputs)), rtol=1e-3, atol=1e-4)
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
        run(BK=K, **pipeliner)
elif case == "witness":  # Upstream Triton's pipeliner, compiling for NVIDIA, shows what MetaX's copy of it is given.
    assert "async_commit_group" in run().asm["ttgir"], "the kernel has lost its trigger"
    assert "async_commit_group" not in run(num_stages=1).asm["ttgir"], "the workaround has the trigger"
    assert "async_commit_group" not in run(BK=K).asm["ttgir"], "the control has the trigger"
else:
    run()
