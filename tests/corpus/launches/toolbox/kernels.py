import triton
import triton.language as tl

import toolbox.fast
from toolbox.fast import activation as fast_activation

SCALE = tl.constexpr(0.5)


@triton.jit
def activation(x):
    return tl.maximum(x, 0.0) * SCALE


@triton.jit(noinline=True)
def put(pointer, value):
    tl.store(pointer, value)


@triton.heuristics({"HAS_BIAS": lambda args: args["bias"] is not None})
@triton.autotune([triton.Config({"BLOCK": 16}, num_warps=1), triton.Config({"BLOCK": 32}, num_warps=2)], key=["n"])
@triton.jit(do_not_specialize=["n"])
def mix(x, bias, out, n, step, limit, flag, HAS_BIAS: tl.constexpr, BLOCK: tl.constexpr, MODE: tl.constexpr = "sum"):
    # Größe: this comment stays, and so does the layout.
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    exp = tl.load(x + at * step, mask=at < n, other=0.0)
    y = activation(exp) + fast_activation(exp) + toolbox.fast.exp(exp) + toolbox.fast.OFFSET  # é
    if HAS_BIAS:
        y += tl.load(bias + at, mask=at < n, other=0.0)
    if MODE == "sum":
        y += tl.sum(y, 0)
    tl.store(out + at, tl.where(flag, tl.minimum(y, limit), y), mask=at < n)


@triton.jit
def convert(torch, main, count, TO: tl.constexpr, num_stages: tl.constexpr):
    put(main, (tl.load(torch) + count).to(TO) + num_stages)


def scaler(factor):
    FACTOR = tl.constexpr(factor)

    @triton.jit
    def scale(x):
        tl.store(x, tl.load(x) * FACTOR)

    return scale
