"""Tells a signature that identifies a bug from one that only describes how failures usually end."""

from __future__ import annotations

from pytest_kernrepro.model import Signature
from pytest_kernrepro.rules.signature import found

#: What countless unrelated failures print.
BOILERPLATE = """\
Traceback (most recent call last):
error: Failures have been detected while processing an MLIR pass pipeline
RuntimeError: PassManager::run failed
error: failed to legalize operation
LLVM ERROR: Cannot select:
triton.runtime.errors.PTXASError: PTXAS error: Internal Triton PTX codegen error
triton.compiler.errors.CompilationError: at 1:1:
triton.compiler.errors.MLIRCompilationError:
jaxlib.xla_extension.XlaRuntimeError: INTERNAL:
jax.errors.JaxRuntimeError: INTERNAL:
subprocess.CalledProcessError: Command 'x' returned non-zero exit status 1.
AssertionError: Tensor-likes are not close!
AssertionError: Tensor-likes are not equal!
Not equal to tolerance
Arrays are not equal
Mismatched elements: 1 / 1
Greatest absolute difference: 1
Max absolute difference among violations: 1
CUDA error:
Assertion failed
assert False
Fatal Python error: Aborted (core dumped)
Segmentation fault (core dumped)
Error Exception ERROR FAILED Failed failure fatal crash mismatch wrong
"""


def identifies(signature: Signature) -> bool:
    """Whether one of its patterns is more than boilerplate."""
    return any(not found(pattern, BOILERPLATE) for pattern in signature.match)
