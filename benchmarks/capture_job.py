"""Trains a small transformer on liger's kernels, and prints how long a steady step and a cached launch take.

`capture.py` runs this, and asks for each measurement with a line on standard input.
With `--trace FOLDER` it first turns on tritonparse's tracing of launches.
"""

# mypy: ignore-errors
# This is a workload, written as users write one, on packages that have no types.

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable

import torch
import triton
import triton.language as tl
from liger_kernel.transformers import LigerCrossEntropyLoss, LigerRMSNorm
from liger_kernel.transformers.functional import liger_swiglu

LAYERS, WIDTH, HEADS, WORDS, BATCH, LENGTH = 4, 512, 8, 8192, 8, 512


class Block(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.norm_again = LigerRMSNorm(WIDTH), LigerRMSNorm(WIDTH)
        self.qkv, self.out = torch.nn.Linear(WIDTH, 3 * WIDTH), torch.nn.Linear(WIDTH, WIDTH)
        self.gate, self.up = torch.nn.Linear(WIDTH, 4 * WIDTH), torch.nn.Linear(WIDTH, 4 * WIDTH)
        self.down = torch.nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norm(x)).view(BATCH, LENGTH, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        attended = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        normed = self.norm_again(x)
        return x + self.down(liger_swiglu(self.gate(normed), self.up(normed)))


@triton.jit
def axpy(x, y, out, factor, size, x_stride, y_stride, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, factor * tl.load(x + at * x_stride) + tl.load(y + at * y_stride), at < size)


def steady_seconds(work: Callable[[], object], calls: int, seconds: float) -> list[float]:
    """Return the median time of a call as the job is, and with any wrapper around Triton's launches lifted.

    The two take turns in batches of `calls`, so that they meet the same clocks and the same memory.
    """
    run = triton.JITFunction.run
    ways, times = (getattr(run, "__wrapped__", run), run), ([], [])
    while len(times[0]) < 4 or sum(times[0][1:] + times[1][1:]) < seconds:
        for triton.JITFunction.run, batches in zip(ways, times, strict=True):
            began = time.perf_counter()
            for _ in range(calls):
                work()
            torch.cuda.synchronize()
            batches.append(time.perf_counter() - began)
    return [statistics.median(batches[1:]) / calls for batches in reversed(times)]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--trace")
    args = parser.parse_args()
    if args.trace:
        from tritonparse import structured_logging

        structured_logging.init(args.trace, enable_trace_launch=True)
    blocks = [Block() for _ in range(LAYERS)]
    model = torch.nn.Sequential(torch.nn.Embedding(WORDS, WIDTH), *blocks, torch.nn.Linear(WIDTH, WORDS))
    model.to("cuda", torch.bfloat16)
    optimizer, loss_of = torch.optim.AdamW(model.parameters(), fused=True), LigerCrossEntropyLoss()
    tokens = torch.randint(WORDS, (BATCH, LENGTH), device="cuda")

    def step() -> None:
        loss_of(model(tokens).flatten(0, 1), tokens.flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()

    x = torch.zeros(128, device="cuda")

    def launch() -> None:
        axpy[(1,)](x, x, x, 2.0, 128, 1, 1, BLOCK=128, num_warps=4)

    for _ in sys.stdin:
        figures = {"step": steady_seconds(step, 2, 1.0), "launch": steady_seconds(launch, 50, 0.1)}
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
