"""Intel (oneAPI)."""

import re
from typing import Any

from pytest_kernrepro.vendors.base import Compile, Facts, Listed, Loader, Properties, Reading, Vendor, find

_CARDS = "xpu-smi discovery -j"
_LIBRARIES = ("/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/local/lib")


def _card(name: str, cores: int, engines: int, memory: int, local_memory: int, narrowest: int) -> Properties:
    """Return the properties of a card with that many Xe cores, vector engines, GiB of memory and KiB for a group."""
    return {
        "name": name,
        "gpu_subslice_count": cores,
        "multi_processor_count": cores,
        "gpu_eu_count": engines,
        "max_compute_units": engines,
        "total_memory": memory << 30,
        "shared_memory_per_block_optin": local_memory << 10,
        "max_work_group_size": 1024,
        "max_threads_per_block": 1024,
        "max_num_sub_groups": 1024 // narrowest,
        "warp_size": 32,
    }


_REFERENCE_CARDS = {
    "pvc": _card("Intel(R) Data Center GPU Max 1100", 56, 448, 48, 128, 16),
    "bmg": _card("Intel(R) Arc(TM) B580 Graphics", 20, 160, 12, 128, 16),
    "dg2": _card("Intel(R) Arc(TM) A770 Graphics", 32, 512, 16, 64, 8),
}


def _capability(arch: str) -> dict[str, Any]:
    """Return what `torch.xpu.get_device_capability` says of the card. Triton takes that as the architecture."""
    is_alchemist = arch == "dg2"
    return {
        **_REFERENCE_CARDS[arch],
        "arch": arch,
        "sub_group_sizes": [8, 16, 32] if is_alchemist else [16, 32],
        "has_fp64": not is_alchemist,
        "has_subgroup_matrix_multiply_accumulate": True,
        "has_subgroup_matrix_multiply_accumulate_tensor_float32": not is_alchemist,
        # Later releases of Triton spell each of these in the second way.
        **dict.fromkeys(("has_subgroup_2d_block_io", "has_2d_block_io"), not is_alchemist),
        **dict.fromkeys(("has_bfloat16_conversions", "has_bfloat16_conversion"), True),
        "__intel_already_queried_extensions__": True,
    }


def read(facts: Facts) -> Reading:
    # Kunlunxin's tool has the same name, and none of these keys.
    names = re.findall(r'"device_name":\s*"(Intel.*?)"', facts.tools.get(_CARDS, ""))
    buses = re.findall(r'"pci_bdf_address":\s*"(.+?)"', facts.tools.get(_CARDS, ""))
    compiler = find(r"^(\d{8})$", facts.attributes.get("torch.version.xpu"))  # 20250101 is 2025.1.1
    return Reading(
        sdk=f"{compiler[:4]}.{int(compiler[4:6])}.{int(compiler[6:])}" if compiler else None,
        driver=facts.attributes.get("device.driver_version"),
        listed=tuple(map(Listed, names, buses)),
    )


VENDOR = Vendor(
    name="intel",
    title="Intel",
    marker=r"^Intel\b|^torch\.xpu$",
    looks_for="a device under torch.xpu",
    torch_device="xpu",
    distributions=("pytorch-triton-xpu", "triton-xpu", "intel-extension-for-pytorch"),
    signs=(("/dev/dri/renderD*", "xpu-smi", "/sys/module/xe"), ("/dev/dri/renderD*", "xpu-smi", "/sys/module/i915")),
    masks=("ZE_AFFINITY_MASK",),
    tools=(_CARDS,),
    compilers=("ocloc", "/usr/lib/x86_64-linux-gnu/libigc.so.[0-9]"),
    support_files=tuple(f"{folder}/lib{name}.so*" for folder in _LIBRARIES for name in ("ocloc", "igc", "igdfcl")),
    variables=("IGC_*", "ZE_FLAT_DEVICE_HIERARCHY"),
    read=read,
    caches=("NEO_CACHE_DIR",),
    launch_options={"grf_mode": ("small", "large", "128", "256", "512", "auto")},
    needs_triton={
        **dict.fromkeys(("grf_mode=small", "grf_mode=large"), "<3.6"),
        **dict.fromkeys(("grf_mode=128", "grf_mode=256"), ">=3.6"),
        "grf_mode=512": ">=3.7.2",
    },
    compile=Compile(
        arch="|".join(_REFERENCE_CARDS),
        example="pvc",
        backend="intel",
        target="xpu",
        cards=_REFERENCE_CARDS,
        target_fields={arch: {"arch": _capability(arch)} for arch in _REFERENCE_CARDS},
        libraries=("libze_loader.so",),
        env={"TRITON_INTEL_DEVICE_ARCH": "{arch}"},
        adapters={"arch_parser": "*"},
        loader=Loader(
            command="ocloc compile -q -spirv_input -file {binary} -device {arch} -options {build_flags}",
            knows="ocloc ids {arch}",
            version="ocloc query OCL_DRIVER_VERSION",
            version_file="OCL_DRIVER_VERSION",
        ),
    ),
)
