# /// script
# dependencies = ["torch", "triton>=3.5", "numpy"]
#
# [tool.kernrepro]
# title = "The interpreter never leaves a while loop guarded by tl.condition"
# url = "https://github.com/triton-lang/triton/issues/11402"
# timeout = 30
# requires = { mode = ["interpret", "device"] }
#
# # The match keeps a slow import from passing for the hang.
# [[tool.kernrepro.xfail]]
# when = { mode = "interpret" }
# hang = true
# match = '^launching count_halvings$'
# fixed = { triton = ">=3.9" }
# ///
import os

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cpu")


@triton.jit
def count_halvings(value_ptr, steps_ptr):
    value = tl.load(value_ptr)
    steps = 0
    while tl.condition(value > 1, disable_licm=True):
        value = value // 2
        steps += 1
    tl.store(steps_ptr, steps)


value = torch.tensor([64], dtype=torch.int32, device=device)
steps = torch.zeros_like(value)
print("launching count_halvings", flush=True)
count_halvings[(1,)](value, steps)
torch.testing.assert_close(steps, value.float().log2().int())
