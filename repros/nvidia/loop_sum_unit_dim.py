# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "Summing a loop-carried N x 1 tensor inside the loop segfaults the compiler"
# url = "https://github.com/triton-lang/triton/issues/4315"
# requires = { vendor = "nvidia", mode = ["device", "compile"] }
#
# # The crash itself prints nothing.
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia", mode = ["device", "compile"] }
# signal = "SIGSEGV"
# match = '^launching decay_totals$'
# fixed = { triton = ">=3.2" }
# ///
import torch
import triton
import triton.language as tl


@triton.jit
def decay_totals(totals_ptr, steps, ROWS: tl.constexpr):
    state = tl.full([ROWS, 1], 1.0, dtype=tl.float32)
    for step in range(steps):
        tl.store(totals_ptr + step + tl.arange(0, 1), tl.sum(state, axis=0))
        state *= 0.5


totals = torch.empty(5, device="cuda")
print("launching decay_totals", flush=True)
decay_totals[(1,)](totals, 5, ROWS=4)
torch.testing.assert_close(totals.cpu(), 4 * 0.5 ** torch.arange(5.0))
