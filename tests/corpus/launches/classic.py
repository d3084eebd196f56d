"""Launches that every release of Triton accepts."""

import os

import torch
import triton
import triton.language as tl
from toolbox.kernels import convert, mix

device = os.environ["KERNREPRO_DEVICE"]
x, out = torch.zeros(64, 2, device=device), torch.zeros(65, device=device)


def grid(meta):
    return (triton.cdiv(meta["n"], meta["BLOCK"]),)


mix[grid](x[:, 1], None, out[1:], 64, 2, float("inf"), True)
mix[grid](x, x, x, 64, 1, 1.0, False, MODE='a "quoted"\nword')
convert[1, 2](out, triton.reinterpret(x, tl.int32), 2**31, tl.int32, 1)
convert[(1,)](out.view(torch.int16)[3:], out, -(2**40), tl.float16, 2)
