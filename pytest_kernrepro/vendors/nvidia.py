"""NVIDIA (CUDA)."""

from __future__ import annotations

import csv

from pytest_kernrepro.vendors.base import Facts, Listed, Reading, Vendor, find

# Driver 470 refuses the whole query if it names compute_cap, so the arch comes from the framework.
_QUERY = "nvidia-smi --query-gpu=index,name,uuid,driver_version,compute_mode --format=csv"
_PROC = "/proc/driver/nvidia/version"


def read(facts: Facts) -> Reading:
    table = csv.DictReader(facts.tools.get(_QUERY, "").splitlines(), skipinitialspace=True)
    rows = [row for row in table if row.get("name") and row.get("driver_version")]
    exclusive = [row.get("index", "?") for row in rows if "Exclusive" in (row.get("compute_mode") or "")]
    return Reading(
        # Wheels bring their own CUDA. The banner of nvidia-smi only says what the driver could run.
        sdk=facts.attributes.get("torch.version.cuda") or _jax_cuda(facts),
        driver=rows[0]["driver_version"]
        if rows
        else find(r"^NVRM version:.*?\s(\d+\.[\d.]+)\s", facts.files.get(_PROC)),
        listed=tuple(Listed(row["name"], row.get("uuid") or "") for row in rows),
        warnings=tuple(f"card {index} admits one process at a time: leave `slots` at 1" for index in exclusive),
    )


def _jax_cuda(facts: Facts) -> str | None:
    number = find(r"cuda (\d{4,})", facts.attributes.get("jax.platform_version"))
    return f"{int(number) // 1000}.{int(number) % 1000 // 10}" if number else None


VENDOR = Vendor(
    name="nvidia",
    title="NVIDIA",
    marker=r"^(NVIDIA|Tesla|GeForce|Quadro|TITAN|GRID|Orin)\b",
    looks_for="a CUDA device made by NVIDIA",
    imitated=True,
    signs=(("/dev/nvidia[0-9]*",), ("/dev/dxg", "nvidia-smi"), ("/dev/nvgpu",)),
    masks=("CUDA_VISIBLE_DEVICES",),
    files=(_PROC,),
    tools=(_QUERY,),
    variables=("NVIDIA_TF32_OVERRIDE", "CUDA_LAUNCH_BLOCKING", "CUDA_FORCE_PTX_JIT", "CUBLAS_WORKSPACE_CONFIG"),
    read=read,
    launch_options={"enable_fp_fusion": (False,), "maxnreg": (128, 255)},
    switches={"DISABLE_MMA_V3": ("1",), "DISABLE_MMA_V5": ("1",), "DISABLE_PTXAS_OPT": ("1",)},
)
