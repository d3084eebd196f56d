"""AMD (ROCm)."""

from __future__ import annotations

import json

from pytest_kernrepro.vendors.base import Facts, Listed, Reading, Sdk, Vendor, find

CARDS = "rocm-smi --showproductname --showuniqueid --showdriverversion --json"
_VERSION = "amd-smi version"
_RELEASE = "{sdk}/.info/version"
_MODULE = "/sys/module/amdgpu/version"


def cards(output: str, maker: str) -> tuple[Listed, ...]:
    """One maker's cards in the JSON of `rocm-smi`, which Hygon ships too."""
    try:
        table, _ = json.JSONDecoder().raw_decode(output[output.index("{") :])
    except ValueError:
        return ()
    rows = [{key.lower(): str(value) for key, value in row.items()} for row in table.values() if isinstance(row, dict)]
    return tuple(
        Listed(row.get("card series", ""), row.get("unique id", ""))
        for row in rows
        if maker.lower() in row.get("card vendor", "").lower()
    )


def read(facts: Facts) -> Reading:
    # A wheel brings its own ROCm, so its word counts before the machine's.
    wheel = facts.attributes.get("torch.version.rocm") or find(r"\+rocm(\d+(\.\d+)*)", facts.packages.get("torch"))
    installed = find(r"^(\d[\d.]*)", facts.files.get(_RELEASE))
    return Reading(
        sdk=wheel or installed or find(r"ROCm version: (\d\S*)", facts.tools.get(_VERSION)),
        driver=find(r"^(\S+)", facts.files.get(_MODULE)) or find(r'"Driver version": "(.+?)"', facts.tools.get(CARDS)),
        listed=cards(facts.tools.get(CARDS, ""), "Advanced Micro Devices"),
    )


VENDOR = Vendor(
    name="amd",
    title="AMD",
    marker=r"^(AMD|Radeon|Instinct)\b|^torch\.version\.hip$|^jax-rocm",
    looks_for="a ROCm device made by AMD",
    imitated=True,
    distributions=("pytorch-triton-rocm", "triton-rocm"),
    signs=(("/dev/kfd", "rocm-smi"), ("/dev/kfd", "amd-smi"), ("/dev/kfd", "/opt/rocm")),
    masks=("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    outer_mask="ROCR_VISIBLE_DEVICES",
    sdk=Sdk(("ROCM_PATH", "ROCM_HOME"), ("/opt/rocm",)),
    files=(_RELEASE, _MODULE),
    tools=(CARDS, _VERSION),
    compilers=("{sdk}/llvm/bin/ld.lld",),
    variables=("HSA_OVERRIDE_GFX_VERSION", "HSA_XNACK", "AMD_SERIALIZE_KERNEL"),
    read=read,
    launch_options={"waves_per_eu": (1, 2), "matrix_instr_nonkdim": (16, 32), "enable_fp_fusion": (False,)},
    switches={
        "AMDGCN_USE_BUFFER_OPS": ("0",),
        "TRITON_HIP_USE_ASYNC_COPY": ("0",),
        "TRITON_HIP_USE_BLOCK_PINGPONG": ("0",),
    },
)
