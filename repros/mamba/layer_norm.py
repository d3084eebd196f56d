# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "Mamba's layer norm aborts LLVM on NVIDIA cards below compute capability 7.0"
# url = "https://github.com/state-spaces/mamba/issues/173"
#
# [tool.kernrepro.cases]
# kernel = {}
# residual = { args = ["--residual"] }
# bias = { args = ["--bias"] }
# rms = { args = ["--rms", "--residual"] }
# no_reduction = { args = ["--no-reduction", "--residual", "--bias"], role = "control" }
# torch = { args = ["--torch"], role = "workaround", requires = { mode = ["device", "interpret"] } }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia", arch = "<70", mode = ["device", "compile"] }
# signal = "SIGABRT"
# match = 'LLVM ERROR: Cannot select: intrinsic %llvm\.nvvm\.shfl\.sync\.bfly\.i32'
# fixed = { triton = ">=3.0.0" }
# ///
"""The forward pass of Mamba's fused add and layer norm, one row per program.

`tl.sum` across a warp becomes a `shfl.sync`, which Triton 2 asks LLVM to select without the PTX
version that has it. LLVM then aborts the whole Python process.
"""

import argparse
import itertools
import os

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cuda")
ROWS, WIDTH, EPS = 4, 200, 1e-5


@triton.jit
def norm_rows(
    x_ptr, residual_ptr, weight_ptr, bias_ptr, y_ptr, sum_ptr, mean_ptr, rstd_ptr, width, eps,
    BLOCK: tl.constexpr, RESIDUAL: tl.constexpr, BIAS: tl.constexpr, RMS: tl.constexpr, REDUCE: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0)
    column = tl.arange(0, BLOCK)
    inside = column < width
    z = tl.load(x_ptr + row * width + column, mask=inside, other=0.0)
    if RESIDUAL:
        z += tl.load(residual_ptr + row * width + column, mask=inside, other=0.0)
    tl.store(sum_ptr + row * width + column, z, mask=inside)
    if not RMS:
        if REDUCE:
            mean = tl.sum(z, axis=0) / width
        else:
            mean = tl.load(mean_ptr + row)
        z = tl.where(inside, z - mean, 0.0)
    if REDUCE:
        rstd = 1 / tl.sqrt(tl.sum(z * z, axis=0) / width + eps)
    else:
        rstd = tl.load(rstd_ptr + row)
    y = z * rstd * tl.load(weight_ptr + column, mask=inside)
    if BIAS:
        y += tl.load(bias_ptr + column, mask=inside)
    tl.store(y_ptr + row * width + column, y, mask=inside)


def with_triton(x, residual, weight, bias, rms, reduce, num_warps):
    y, total = torch.full_like(x, torch.nan), torch.full_like(x, torch.nan)
    mean = rstd = None
    if not reduce:  # The control: torch sums, and the kernel does the rest.
        z = x if residual is None else x + residual
        mean = z.mean(1)
        rstd = ((z.square().mean(1) if rms else z.var(1, unbiased=False)) + EPS).rsqrt()
    norm_rows[(ROWS,)](
        x, residual, weight, bias, y, total, mean, rstd, WIDTH, EPS, BLOCK=triton.next_power_of_2(WIDTH),
        RESIDUAL=residual is not None, BIAS=bias is not None, RMS=rms, REDUCE=reduce, num_warps=num_warps,
    )  # fmt: skip
    return y, total


def with_torch(x, residual, weight, bias, rms):
    """The workaround. Like the kernel, it returns the normalised rows and the next residual."""
    total = x if residual is None else x + residual
    if not rms:
        return torch.nn.functional.layer_norm(total, weight.shape, weight, bias, EPS), total
    y = total * (total.square().mean(-1, keepdim=True) + EPS).rsqrt() * weight
    return (y if bias is None else y + bias), total


def check(norm, has_residual, has_bias, rms, **options):
    torch.manual_seed(0)
    x, residual, weight, bias = torch.randn(ROWS, WIDTH) + 1, torch.randn(ROWS, WIDTH), *torch.randn(2, WIDTH)
    y, total = norm(
        x.to(DEVICE), residual.to(DEVICE) if has_residual else None,
        weight.to(DEVICE), bias.to(DEVICE) if has_bias else None, rms, **options,
    )  # fmt: skip

    z = x.double() + has_residual * residual.double()
    centred = z if rms else z - z.sum(1, keepdim=True) / WIDTH
    expected = centred / ((centred**2).sum(1, keepdim=True) / WIDTH + EPS).sqrt() * weight + has_bias * bias
    torch.testing.assert_close(y.cpu().double(), expected, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(total.cpu().double(), z, rtol=1e-4, atol=1e-4)


parser = argparse.ArgumentParser(description=__doc__)
for flag in ("--residual", "--bias", "--rms", "--no-reduction", "--torch"):
    parser.add_argument(flag, action="store_true")
args = parser.parse_args()

if args.torch:
    for variant in itertools.product((False, True), repeat=3):
        check(with_torch, *variant)
else:
    for warps in (1, 4):  # Mamba tunes over 1 to 32. These sum within one warp, and across several.
        check(with_triton, args.residual, args.bias, args.rms, reduce=not args.no_reduction, num_warps=warps)
