"""Decides which environment variables are part of a build."""

from collections.abc import Mapping

from pytest_kernrepro.guest.common.switches import matching
from pytest_kernrepro.vendors.base import Vendor

_EVERYWHERE = (
    "TRITON_*", "XLA_*", "JAX_*", "TORCHINDUCTOR_*", "TORCHDYNAMO_*", "TORCH_COMPILE_*", "TORCH_ALLOW_TF32_*",
    "MLIR_*", "LLVM_*", "NVPTX_*", "AMDGCN_*", "PTXAS_OPTIONS", "DISABLE_LLVM_OPT", "DISABLE_MMA_V?",
    "DISABLE_PTXAS_OPT", "FLAGTREE_*", "ATEN_CPU_CAPABILITY",
)  # fmt: skip


def patterns(vendor: Vendor) -> tuple[str, ...]:
    return (*_EVERYWHERE, *vendor.variables, *vendor.switches)


def launch_patterns(vendor: Vendor) -> tuple[str, ...]:
    """Return the globs of the switches that a launch's script sets. Those that make a compile stack are left out."""
    of_target = vendor.compile.env if vendor.compile else {}
    return (*patterns(vendor), *(f"!{name}" for name, value in of_target.items() if value is not None))


def switches(env: Mapping[str, str], vendor: Vendor) -> dict[str, str]:
    """Return the switches that are set, with each path or address in their values left out."""
    return matching(env, patterns(vendor))
