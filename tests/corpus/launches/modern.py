"""Launches that need a recent Triton."""

from __future__ import annotations

import enum
import math
import os
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from toolbox.kernels import activation, scaler
from toolbox.windows import Window
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.language.extra import libdevice
from triton.language.extra.libdevice import tanh
from triton.tools.tensor_descriptor import TensorDescriptor


class Pair(NamedTuple):
    data: torch.Tensor
    count: int


class Mode(enum.Enum):
    PLAIN = 0
    DOUBLED = 1


DOUBLED = tl.constexpr(Mode.DOUBLED)
make_descriptor = tl.make_tensor_descriptor


@triton.constexpr_function
def bits(size):
    return sum(math.ceil(math.log2(each)) for each in [size])


@triton.jit(do_not_specialize_on_alignment=["wide"])
def gather(pair, others, wide: tl.int64, APPLY: tl.constexpr, MODE: tl.constexpr, NAN: tl.constexpr):
    total = APPLY(tl.load(others[0] + pair.count + wide)) + tl.load(others[1][0]) + bits(16)
    total += Window(pair.data).read()
    if MODE == DOUBLED:
        total = tl.maximum(tanh(total), libdevice.erf(total), propagate_nan=NAN)
    tl.store(pair.data, total)


@triton.jit
def copy_tile(source, target):
    made = make_descriptor(target, [32, 32], [32, 1], [16, 16])
    made.store([0, 0], source.load([0, 0]))


@gluon.jit
def fill(out, LAYOUT: gl.constexpr):
    gl.store(out + gl.arange(0, 128, layout=LAYOUT), 1.0)


device = os.environ["KERNREPRO_DEVICE"]
x, y = torch.zeros(32, 32, device=device), torch.zeros(32, 32, device=device)
gather[(1,)](Pair(x, 16), (y[1], (x.t(), 1)), 16, activation, Mode.DOUBLED, tl.PropagateNan.ALL, maxnreg=64)
scaler(3)[(1,)](torch.empty(2**29 + 4, device=device)[4:8])
scaler(4).warmup(torch.float16, grid=(1,))
fill[(1,)](x, gl.BlockedLayout([1], [32], [4], [0]))
triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device=device))
copy_tile[(1,)](TensorDescriptor.from_tensor(x, [16, 16], padding="nan"), y)
