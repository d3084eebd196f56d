"""Decides which environment variables are part of a build."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from pytest_kernrepro.vendors.base import Vendor

_EVERYWHERE = (
    "TRITON_*", "XLA_*", "JAX_*", "TORCHINDUCTOR_*", "TORCHDYNAMO_*", "TORCH_COMPILE_*", "TORCH_ALLOW_TF32_*",
    "MLIR_*", "LLVM_*", "NVPTX_*", "AMDGCN_*", "PTXAS_OPTIONS", "DISABLE_LLVM_OPT", "DISABLE_MMA_V?",
    "DISABLE_PTXAS_OPT", "FLAGTREE_*", "ATEN_CPU_CAPABILITY",
)  # fmt: skip
#: Addresses, and places to keep things: they differ between machines that hold the same build.
_NOT_A_SWITCH = re.compile(
    r"(^|_)(HOST|PORT|ADDR|ADDRESS|URL|ENDPOINT|USER|DIR|HOME|ROOT)$|_(SERVICE_PORT|PORT_\d+)_|_DUMP_PATH$"
    r"|^XLA_PYTHON_CLIENT_|^JAX_(PROCESS_ID|LOCAL_DEVICE_IDS|\w+_VISIBLE_DEVICES)$"
)
_PLACE = re.compile(r"(?<![^\s=,:;'\"])(\w+://|~?/|\.\.?/)[^\s,;'\"]*")


def patterns(vendor: Vendor) -> tuple[str, ...]:
    return (*_EVERYWHERE, *vendor.variables, *vendor.switches)


def switches(env: Mapping[str, str], vendor: Vendor) -> dict[str, str]:
    """Return the switches that are set, with each path or address in their values left out."""
    wanted = patterns(vendor)
    return {
        name: _PLACE.sub("<path>", value)
        for name, value in sorted(env.items())
        if any(fnmatchcase(name, pattern) for pattern in wanted) and not _NOT_A_SWITCH.search(name)
    }
