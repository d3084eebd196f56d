"""A job whose kernels are each hard in one way to compare with a recording."""

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128})], key=[])
@triton.jit
def softmax(x, out, n, stride, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * n + columns, columns < n, other=-float("inf"))
    powers = tl.exp(values - tl.max(values, 0))
    tl.store(out + row * stride + columns, powers / tl.sum(powers, 0), columns < n)


@triton.jit
def scale_in_place(x, factor):
    at = x + tl.arange(0, 64)
    tl.store(at, tl.load(at) * factor)


@triton.jit
def add_views(left, right, out, positive):
    at = tl.arange(0, 32)
    total = tl.load(left + at) + tl.load(right + at)
    tl.store(out + at, total)
    tl.store(positive, tl.sum((total > 0).to(tl.int32), 0))


@triton.jit
def column_sums(x, sums):
    row, at = tl.program_id(0), tl.arange(0, 16)
    tl.atomic_add(sums + at, tl.load(x + row * 16 + at))


@triton.jit
def enqueue(x, counter, slots):
    item = tl.program_id(0)
    value = tl.load(x + item)
    if value > 0:
        tl.store(slots + tl.atomic_add(counter, 1), value)


@triton.jit
def logarithm(x, out):
    at = tl.arange(0, 64)
    values = tl.load(x + at)
    tl.store(out + at, tl.log(values))


@triton.jit
def product(a, b, out):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    left, right = tl.load(a + at), tl.load(b + at)
    tl.store(out + at, tl.dot(left, right))


@triton.autotune([triton.Config({"N": 16}), triton.Config({"N": 16}, num_warps=2)], key=[])
@triton.jit
def large_ids(out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), tl.arange(0, N).to(tl.int64) + (1 << 60))


@triton.jit
def descend(weights, gradient, rate):
    at = tl.arange(0, 1024)
    tl.store(weights + at, tl.load(weights + at).to(tl.float32) - rate * tl.load(gradient + at))


@triton.jit
def last_one_sums(x, finished, parts, total):
    part = tl.program_id(0)
    tl.store(parts + part, tl.sum(tl.load(x + part * 16 + tl.arange(0, 16)), 0))
    earlier = tl.atomic_add(finished, 1)
    if earlier + 1 == 4:
        tl.store(total, tl.sum(tl.load(parts + tl.arange(0, 4)), 0))


def random(*shape):
    return torch.randn(*shape, device="cuda")


def garbage(*shape):
    return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32, device="cuda").view(torch.float32)


torch.manual_seed(0)
for _ in range(3):
    softmax[(8,)](random(8, 50) * 5, garbage(8, 64)[:, :50], 50, 64)
scale_in_place[(1,)]((random(64) * 1e-3).half(), 1.5)
shared = random(98)
add_views[(1,)](shared[1:33], shared[33:65], shared[65:97], shared[97:].view(torch.int32))
rows = random(32, 16) * 100
column_sums[(64,)](torch.cat([rows, -rows]), torch.zeros(16, device="cuda"))  # Each sum is zero, but for rounding.
enqueue[(16,)](random(16), torch.zeros(1, dtype=torch.int32, device="cuda"), garbage(16))
special = torch.tensor([-1, 0, 1, float("inf"), float("nan"), 1e-30, 1e-41], device="cuda")
logarithm[(1,)](torch.cat([special, random(25).exp(), garbage(32)]), garbage(64))
product[(1,)](random(32, 32), random(32, 32), garbage(32, 32))
large_ids[(1,)](torch.empty(16, dtype=torch.int64, device="cuda"))
descend[(1,)]((random(1024) / 50).half(), random(1024).sign(), 1e-5)  # For most weights the step is lost in rounding.
last_one_sums[(4,)](random(64), torch.zeros(1, dtype=torch.int32, device="cuda"), garbage(4), garbage(1))
