# /// script
# dependencies = ["jax", "numpy"]
#
# [tool.kernrepro]
# title = "A zero-size array in a jitted NamedTuple gives LLVM IR that MetaX's llvm-link rejects"
#
# [tool.kernrepro.cases]
# jit = { requires = { mode = ["device", "interpret"] } }
# eager = { args = ["--eager"], role = "control", requires = { mode = ["device", "interpret"] } }
# non_empty = { args = ["--size=2"], role = "control", requires = { mode = ["device", "interpret"] } }
# hide_empty = { args = ["--hide-empty"], role = "workaround", requires = { mode = ["device", "interpret"] } }
# ir_as_text = { args = ["--reread-ir"], dependencies = ["llvmlite"], requires = { vendor = "nvidia", mode = "compile" } }
# ir_non_empty = { args = ["--reread-ir", "--size=2"], role = "control", dependencies = ["llvmlite"], requires = { vendor = "nvidia", mode = "compile" } }
# ir_hide_empty = { args = ["--reread-ir", "--hide-empty"], role = "workaround", dependencies = ["llvmlite"], requires = { vendor = "nvidia", mode = "compile" } }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "metax" }
# cases = ["jit"]
# match = ['error: dereferenceable bytes must be non-zero', 'failed to execute llvm-link']
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia", mode = "compile" }
# cases = ["ir_as_text"]
# raises = "RuntimeError"
# match = 'error: dereferenceable bytes must be non-zero'
# fixed = { jax = ">=0.10.2" }
# ///
"""`jax.jit` of the identity, on a NamedTuple that holds an array of shape (0,).

XLA marks the empty buffer `dereferenceable(0)`. LLVM accepts that in memory, where NVIDIA's toolchain
keeps the module, and rejects it as text, which is how MetaX's hands it to `llvm-link`.
`--reread-ir` parses XLA's IR for an NVIDIA GPU as text: that tests XLA, and no build of MetaX's.

Reported on a slice of a C500 with MACA 3.5.3.20 and JAX 0.4.34.dev20260402+maca.
"""

import argparse
import importlib.metadata
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--size", type=int, default=0, help="of the first field")
for flag in ("--eager", "--hide-empty", "--reread-ir"):
    parser.add_argument(flag, action="store_true")
args = parser.parse_args()

if args.reread_ir:
    dump = tempfile.TemporaryDirectory()
    flags = [os.environ.get("XLA_FLAGS", ""), f"--xla_dump_to={dump.name}"]
    # The attribute comes from XLA's MLIR emitter, which MetaX's log shows. These releases do not use it unasked.
    if importlib.metadata.version("jaxlib").startswith(("0.4.34", "0.4.35")):
        flags.append("--xla_gpu_mlir_emitter_level=4")
    os.environ["XLA_FLAGS"] = " ".join(flags).strip()

import jax
import numpy as np


class State(NamedTuple):
    empty: jax.Array
    values: jax.Array


def identity(state):
    return state


def hiding_empty(state):
    """The workaround: empty arrays cross the boundary of `jit` as None, and are put back afterwards."""
    result = jax.jit(identity)(State(*(field if field.size else None for field in state)))
    return State(*(old if new is None else new for old, new in zip(state, result)))


expected = State(np.ones(args.size, np.float32), np.array([1, 2, 3], np.float32))
function = identity if args.eager else hiding_empty if args.hide_empty else jax.jit(identity)
result = function(jax.device_put(expected))

if args.reread_ir:
    import llvmlite.binding

    files = sorted(Path(dump.name).glob("*.ll"))
    assert files, "XLA wrote no LLVM IR"
    for file in files:
        llvmlite.binding.parse_assembly(file.read_text())
else:
    assert isinstance(result, State)
    for got, want in zip(result, expected):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_array_equal(got, want)
