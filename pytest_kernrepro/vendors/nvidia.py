"""NVIDIA (CUDA)."""

import csv

from pytest_kernrepro.vendors.base import Compile, Facts, Listed, Reading, Vendor, find, gpu_card

#: Starts the names of CUDA's many wheels. A report attaches their versions, and leaves them out of its text.
LIBRARY_WHEELS = "nvidia-"
# Driver 470 refuses the whole query if it names compute_cap, so the arch comes from the framework.
_QUERY = "nvidia-smi --query-gpu=index,name,uuid,driver_version,compute_mode --format=csv"
_PROC = "/proc/driver/nvidia/version"
_CARDS = {
    "50": gpu_card("NVIDIA GeForce GTX 750 Ti", 5, 2, 2, 2048, 48, 64),
    "52": gpu_card("Tesla M40", 24, 12, 3, 2048, 48, 96),
    "53": gpu_card("NVIDIA Tegra X1", 2, 4, 0.25, 2048, 48, 64),
    "60": gpu_card("Tesla P100-SXM2-16GB", 56, 16, 4, 2048, 48, 64),
    "61": gpu_card("Tesla P40", 30, 24, 3, 2048, 48, 96),
    "62": gpu_card("NVIDIA Tegra X2", 2, 8, 0.5, 2048, 48, 64),
    "70": gpu_card("Tesla V100-SXM2-32GB", 80, 32, 6, 2048, 96, 96),
    "72": gpu_card("Xavier", 8, 32, 0.5, 2048, 96, 96),
    "75": gpu_card("Tesla T4", 40, 16, 4, 1024, 64, 64),
    "80": gpu_card("NVIDIA A100-SXM4-80GB", 108, 80, 40, 2048, 163, 164),
    "86": gpu_card("NVIDIA A10", 72, 24, 6, 1536, 99, 100),
    "87": gpu_card("Orin", 16, 64, 4, 1536, 163, 164),
    "89": gpu_card("NVIDIA L40S", 142, 48, 96, 1536, 99, 100),
    "90": gpu_card("NVIDIA H100 80GB HBM3", 132, 80, 50, 2048, 227, 228),
    "100": gpu_card("NVIDIA B200", 148, 180, 126, 2048, 227, 228),
    "103": gpu_card("NVIDIA B300", 148, 270, 126, 2048, 227, 228),
    "120": gpu_card("NVIDIA GeForce RTX 5090", 170, 32, 96, 1536, 99, 100),
    "121": gpu_card("NVIDIA GB10", 48, 128, 24, 1536, 99, 100),
}


def read(facts: Facts) -> Reading:
    table = csv.DictReader(facts.tools.get(_QUERY, "").splitlines(), skipinitialspace=True)
    # Other makers ship an `nvidia-smi` too, and number their drivers otherwise.
    rows = [row for row in table if row.get("name") and find(r"^(\d{3}\.\d)", row.get("driver_version"))]
    exclusive = [row.get("index", "?") for row in rows if "Exclusive" in (row.get("compute_mode") or "")]
    loaded = find(r"^NVRM version:.*?\s(\d+\.[\d.]+)\s", facts.files.get(_PROC))
    return Reading(
        # Wheels bring their own CUDA. The banner of nvidia-smi only says what the driver could run.
        sdk=facts.attributes.get("torch.version.cuda") or _jax_cuda(facts),
        driver=rows[0]["driver_version"] if rows else loaded,
        listed=tuple(Listed(row["name"], row.get("uuid") or "") for row in rows),
        warnings=tuple(f"card {index} admits one process at a time: leave `slots` at 1" for index in exclusive),
    )


def _jax_cuda(facts: Facts) -> str | None:
    number = find(r"cuda (\d{4,})", facts.attributes.get("jax.platform_version"))
    return f"{int(number) // 1000}.{int(number) % 1000 // 10}" if number else None


COMPILE = Compile(
    arch=r"(?P<major>[1-9]\d?)(?P<minor>\d)",
    example="80",
    backend="nvidia",
    target="cuda",
    label="sm_{arch}",
    cards=_CARDS,
    properties={
        "*": {"warp_size": 32, "gcnArchName": "{name}", "shared_memory_per_block": 48 << 10},
        **{arch: {"is_integrated": 1} for arch in ("53", "62", "72", "87", "121")},
    },
    torch_version={"cuda": "12.8", "hip": None},
    libraries=("libcuda.so", "libnvidia-ml.so"),
    resources={"n_regs": ("cubin", r"\bREG:(\d+)", 1), "n_spills": ("cubin", r"\bSTACK:(\d+)", 4)},
    adapters={"xla": "*", "inductor": "*"},
    uses_sdk=False,
)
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
    driver_start=("libcuda.so.1", "cuInit"),
    read=read,
    launch_options={"enable_fp_fusion": (False,), "maxnreg": (128, 255)},
    switches={"DISABLE_MMA_V3": ("1",), "DISABLE_MMA_V5": ("1",), "DISABLE_PTXAS_OPT": ("1",)},
    arch_shape=r"[0-9].*",
    compile=COMPILE,
)
