# /// script
# dependencies = ["torch", "triton>=3.3"]
#
# [tool.kernrepro]
# title = "Flattening builds invalid IR when two loop-carried variables end with one value"
# url = "https://github.com/triton-lang/triton/issues/11620"
# requires = { vendor = ["nvidia", "amd"], mode = ["device", "compile"] }
#
# [[tool.kernrepro.xfail]]
# when = { mode = ["device", "compile"] }
# raises = "RuntimeError"
# match = ["'scf\\.if' op .*has 2 operands, but \\w+ successor needs 1", 'failed while executing \[`TritonGPUFuseNestedLoops`']
# fixed = { triton = ">=3.9" }
# ///
import os

import torch
import triton
import triton.language as tl

device = os.environ.get("KERNREPRO_DEVICE", "cuda")


@triton.jit
def running_and_last(out_ptr, rows):
    running = 0
    last = 7
    for _row in tl.range(rows, flatten=True):
        for col in range(3):
            running += col
        running += last
        last = running
    tl.store(out_ptr, running)


out = torch.zeros(1, dtype=torch.int32, device=device)
running_and_last[(1,)](out, 3)
torch.testing.assert_close(out.cpu(), torch.tensor([49], dtype=torch.int32))  # 10, then 23, then 49
