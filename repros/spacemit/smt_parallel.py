# /// script
# dependencies = ["torch", "triton>=3.0"]
#
# [tool.kernrepro]
# title = "A loop over smt.parallel aborts SpacemiT's spine-opt"
#
# [tool.kernrepro.cases]
# parallel_loop = { requires = { vendor = "spacemit", mode = ["device", "compile"] } }
# parallel_matmul = { args = ["parallel_matmul"], requires = { vendor = "spacemit", mode = ["device", "compile"] } }
# serial_loop = { args = ["serial_loop"], role = "control", requires = { mode = ["device", "interpret"] } }
# serial_matmul = { args = ["serial_matmul"], role = "control", requires = { mode = ["device", "interpret"] } }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "spacemit", mode = ["device", "compile"] }
# raises = "CalledProcessError"
# match = ['Cannot destroy a value that still has uses!', 'ParallelRewriter']
# ///
"""Two loops over `smt.parallel`, which spreads iterations over the tensor cores, and their serial twins.

One adds 1 to 128 values, 32 at a time. The other is the SPLIT_M scheme of spine-triton's matmul
example. `spine-opt` aborts while it lowers either loop. The serial twins use a plain range and
nothing of `smt`, so they run on any Triton and say nothing about the bug.

Reported on a RISC-V board with Triton 3.6.0+spacemit.a5 and Python 3.13.
"""

import argparse
import os
import sys

import torch
import triton
import triton.language as tl

DEVICE = os.environ.get("KERNREPRO_DEVICE", "cpu")
SPACEMIT = "spine_triton" in triton.backends.backends
HAS_BLOCK_POINTERS = tuple(map(int, triton.__version__.split(".")[:2])) < (3, 9)

if SPACEMIT:
    import triton.language.extra.smt as smt
    from triton.backends.spine_triton.driver import CPUDriver

    triton.runtime.driver.set_active(CPUDriver())


# `bind_sub_block` is what makes the loop parallel, and its default differs between versions of spine-triton.
@triton.jit
def parallel_loop(x_ptr, y_ptr, size):
    for part in smt.parallel(0, 4, bind_sub_block=True):
        x = tl.load(tl.make_block_ptr(x_ptr, (size,), (1,), (part * 32,), (32,), (0,)), boundary_check=(0,))
        tl.store(tl.make_block_ptr(y_ptr, (size,), (1,), (part * 32,), (32,), (0,)), x + 1, boundary_check=(0,))


@triton.jit
def serial_loop(x_ptr, y_ptr, size, BLOCK_POINTERS: tl.constexpr):
    for part in range(4):
        if BLOCK_POINTERS:
            x = tl.load(tl.make_block_ptr(x_ptr, (size,), (1,), (part * 32,), (32,), (0,)), boundary_check=(0,))
            tl.store(tl.make_block_ptr(y_ptr, (size,), (1,), (part * 32,), (32,), (0,)), x + 1, boundary_check=(0,))
        else:
            index = part * 32 + tl.arange(0, 32)
            x = tl.load(x_ptr + index, mask=index < size)
            tl.store(y_ptr + index, x + 1, mask=index < size)


@triton.jit
def parallel_matmul(a_ptr, b_ptr, c_ptr, size, K: tl.constexpr, BLOCK: tl.constexpr, STRIP: tl.constexpr):
    top, left = tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK
    rows = tl.make_block_ptr(a_ptr, (size, size), (size, 1), (top, 0), (BLOCK, K), (1, 0))
    columns = tl.make_block_ptr(b_ptr, (size, size), (size, 1), (0, left), (K, BLOCK), (1, 0))
    # The last argument of a view is the tile that the tensor cores take; (1, 1) unpacks.
    b = smt.view(smt.descriptor_load(columns, (0, 0)), (0, 0), (K, BLOCK), (8, 32))
    for strip in smt.parallel(0, tl.cdiv(min(BLOCK, size - top), STRIP), bind_sub_block=True):
        a = smt.view(smt.descriptor_load(rows, (0, 0)), (strip * STRIP, 0), (STRIP, K), (16, 8))
        c = smt.view(smt.dot(a, b), (0, 0), (STRIP, BLOCK), (1, 1))
        target = tl.make_block_ptr(c_ptr, (size, size), (size, 1), (top + strip * STRIP, left), (STRIP, BLOCK), (1, 0))
        tl.store(target, c.to(tl.float16), boundary_check=(0, 1))


@triton.jit
def serial_matmul(a_ptr, b_ptr, c_ptr, size, K: tl.constexpr, BLOCK: tl.constexpr, STRIP: tl.constexpr):
    column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    b = tl.load(b_ptr + tl.arange(0, K)[:, None] * size + column[None, :])
    for strip in range(BLOCK // STRIP):
        row = tl.program_id(0) * BLOCK + strip * STRIP + tl.arange(0, STRIP)
        a = tl.load(a_ptr + row[:, None] * size + tl.arange(0, K)[None, :])
        tl.store(c_ptr + row[:, None] * size + column[None, :], tl.dot(a, b).to(tl.float16))


def check_loop(kernel, **constants):
    x = torch.randn(128)
    y = torch.full((128,), torch.nan, device=DEVICE)
    kernel[(1,)](x.to(DEVICE), y, 128, **constants)
    torch.testing.assert_close(y.cpu().double(), x.double() + 1, rtol=1e-6, atol=1e-6)


def check_matmul(kernel, size, block, strip):
    a, b = torch.randn(2, size, size).half()
    c = torch.full((size, size), torch.nan, dtype=torch.float16, device=DEVICE)
    kernel[(size // block, size // block)](a.to(DEVICE), b.to(DEVICE), c, size, K=size, BLOCK=block, STRIP=strip)
    # Wide enough for sums kept in float16. A lost term or strip is off by 1 or more.
    torch.testing.assert_close(c.cpu().double(), a.double() @ b.double(), rtol=1e-2, atol=size / 1000)


CASES = {
    "parallel_loop": lambda: check_loop(parallel_loop),
    "parallel_matmul": lambda: check_matmul(parallel_matmul, size=512, block=128, strip=8),
    "serial_loop": lambda: check_loop(serial_loop, BLOCK_POINTERS=HAS_BLOCK_POINTERS),
    "serial_matmul": lambda: check_matmul(serial_matmul, size=64, block=32, strip=16),  # fits a GPU's tl.dot
}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("case", nargs="?", default="parallel_loop", choices=CASES)
case = parser.parse_args().case

if case.startswith("parallel") and not SPACEMIT:
    print("smt.parallel needs SpacemiT's Triton")
    sys.exit(77)
torch.manual_seed(0)
CASES[case]()
