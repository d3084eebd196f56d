# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "MetaX's Triton cannot legalize async_commit_group in fla's gated delta rule"
# timeout = 300
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "metax", mode = ["device", "compile"] }
# raises = "RuntimeError"
# match = "failed to legalize operation '(triton_gpu|ttg)\\.async_commit_group'"
# ///
"""The call that the MetaX report made, through flash-linear-attention itself: the chunked gated delta rule.

The autotuner fails in chunk_scaled_dot_kkt_fwd_kernel, which kkt.py has without the library. A head
of 128 is longer than that kernel's blocks, so its loop is pipelined. The reference is plain torch.

Reported on a C500 with MACA 3.5.3.18, Triton 3.0 and MetaX's build of fla 0.4.0.
"""

import importlib.util
import os
import sys

import torch
import torch.nn.functional as F

# PyPI has the package as fla-core, and MetaX as flash-linear-attention, so `dependencies` cannot name it.
if importlib.util.find_spec("fla") is None:
    print("needs fla: install fla-core, or the vendor's build of flash-linear-attention")
    sys.exit(77)

from fla.ops.gated_delta_rule import chunk_gated_delta_rule

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
T, H, K = 128, 2, 128  # steps, heads, size of keys and values


def reference(q, k, v, g, beta):
    state, outputs = torch.zeros(H, K, K), []
    for step in range(T):
        state = state * g[step].exp()[:, None, None]
        surprise = v[step] - torch.einsum("hk,hkv->hv", k[step], state)
        state = state + torch.einsum("h,hk,hv->hkv", beta[step], k[step], surprise)
        outputs.append(torch.einsum("hk,hkv->hv", q[step], state))
    return torch.stack(outputs)


torch.manual_seed(0)
q, k = (F.normalize(torch.randn(T, H, K), dim=-1).half() for _ in range(2))
inputs = q, k, torch.randn(T, H, K).half(), F.logsigmoid(torch.randn(T, H) + 3), torch.rand(T, H).half()
out, _ = chunk_gated_delta_rule(*(each[None].to(DEVICE) for each in inputs), scale=1.0)
torch.testing.assert_close(out[0].float().cpu(), reference(*(each.float() for each in inputs)), atol=1e-2, rtol=1e-2)
