"""The real card that stands for each architecture on a stack that has no device.

Libraries size their grids and choose their kernels by these figures. They are the makers' published ones, under the
names that torch gives them.
"""

from __future__ import annotations

from collections.abc import Mapping

Properties = Mapping[str, int | str]

#: The name, multiprocessors, GiB of memory, MiB of L2, threads for each multiprocessor, and KiB of shared memory for
#: one block and for one multiprocessor.
_NVIDIA = {
    "50": ("NVIDIA GeForce GTX 750 Ti", 5, 2, 2, 2048, 48, 64),
    "52": ("Tesla M40", 24, 12, 3, 2048, 48, 96),
    "53": ("NVIDIA Tegra X1", 2, 4, 0.25, 2048, 48, 64),
    "60": ("Tesla P100-SXM2-16GB", 56, 16, 4, 2048, 48, 64),
    "61": ("Tesla P40", 30, 24, 3, 2048, 48, 96),
    "62": ("NVIDIA Tegra X2", 2, 8, 0.5, 2048, 48, 64),
    "70": ("Tesla V100-SXM2-32GB", 80, 32, 6, 2048, 96, 96),
    "72": ("Xavier", 8, 32, 0.5, 2048, 96, 96),
    "75": ("Tesla T4", 40, 16, 4, 1024, 64, 64),
    "80": ("NVIDIA A100-SXM4-80GB", 108, 80, 40, 2048, 163, 164),
    "86": ("NVIDIA A10", 72, 24, 6, 1536, 99, 100),
    "87": ("Orin", 16, 64, 4, 1536, 163, 164),
    "89": ("NVIDIA L40S", 142, 48, 96, 1536, 99, 100),
    "90": ("NVIDIA H100 80GB HBM3", 132, 80, 50, 2048, 227, 228),
    "100": ("NVIDIA B200", 148, 180, 126, 2048, 227, 228),
    "103": ("NVIDIA B300", 148, 270, 126, 2048, 227, 228),
    "120": ("NVIDIA GeForce RTX 5090", 170, 32, 96, 1536, 99, 100),
    "121": ("NVIDIA GB10", 48, 128, 24, 1536, 99, 100),
}
#: The same. On Radeon cards torch counts pairs of compute units.
_AMD = {
    "gfx908": ("AMD Instinct MI100", 120, 32, 8, 2560, 64, 64),
    "gfx90a": ("AMD Instinct MI210", 104, 64, 8, 2048, 64, 64),
    "gfx942": ("AMD Instinct MI300X", 304, 192, 4, 2048, 64, 64),
    "gfx950": ("AMD Instinct MI355X", 256, 288, 4, 2048, 160, 160),
    "gfx1030": ("AMD Radeon RX 6900 XT", 40, 16, 4, 2048, 64, 64),
    "gfx1100": ("AMD Radeon RX 7900 XTX", 48, 24, 6, 2048, 64, 64),
    "gfx1101": ("AMD Radeon RX 7800 XT", 30, 16, 4, 2048, 64, 64),
    "gfx1200": ("AMD Radeon RX 9060 XT", 16, 16, 4, 2048, 64, 64),
    "gfx1201": ("AMD Radeon RX 9070 XT", 32, 16, 8, 2048, 64, 64),
}
#: Cube cores, GiB of memory and MiB of L2. Each cube core has two vector cores.
_ASCEND = {
    "Ascend910B1": (24, 64, 192),
    "Ascend910B2": (24, 64, 192),
    "Ascend910B3": (20, 64, 192),
    "Ascend910B4": (20, 32, 96),
}
#: KiB of shared memory where no figure is known, so that no kernel is rejected for a limit that we guess.
_UNLIMITED = 1 << 20
_GIB, _MIB = 1 << 30, 1 << 20


def card_for(vendor: str, arch: str) -> Properties:
    """Return the properties for a compile stack. An unlisted architecture borrows the nearest older card's."""
    if vendor == "ascend":
        cubes, memory, cache = _ASCEND.get(arch, _ASCEND["Ascend910B1"])
        cores = {"cube_core_num": cubes, "vector_core_num": 2 * cubes, "multi_processor_count": cubes}
        sizes = {"total_memory": memory * _GIB, "L2_cache_size": cache * _MIB}
        return {"name": arch, "warp_size": 0, "shared_memory_per_block_optin": _UNLIMITED << 10, **sizes, **cores}
    cards = _NVIDIA if vendor == "nvidia" else _AMD
    older = [known for known in cards if (len(known), known) <= (len(arch), arch)]
    name, processors, memory, cache_size, threads, per_block, per_processor = cards[(older or list(cards)[:1])[-1]]
    if arch not in cards:
        name, per_block, per_processor = f"{vendor.upper()} {arch}", _UNLIMITED, _UNLIMITED
    digits = arch if vendor == "nvidia" else arch[len("gfx") : -1]
    return {
        "name": name,
        "major": int(digits[:-1]),
        "minor": int(digits[-1], 16),
        "gcnArchName": name if vendor == "nvidia" else arch,
        "warp_size": 64 if arch.startswith("gfx9") else 32,
        "multi_processor_count": processors,
        "total_memory": memory * _GIB,
        "L2_cache_size": int(cache_size * _MIB),
        "max_threads_per_block": 1024,
        "max_threads_per_multi_processor": threads,
        "regs_per_multiprocessor": 65536,
        "shared_memory_per_block": (48 if vendor == "nvidia" else per_block) << 10,
        "shared_memory_per_block_optin": per_block << 10,
        "shared_memory_per_multiprocessor": per_processor << 10,
        "is_integrated": int(arch in ("53", "62", "72", "87", "121")),
        "is_multi_gpu_board": 0,
    }


def interpreters_card() -> Properties:
    """Return the properties for a stack that runs on the processor.

    Libraries cannot be imported without a compute capability. Ampere's has bfloat16, and none of the later features
    that an interpreter lacks. Few multiprocessors keep persistent kernels' grids small.
    """
    cores = {"multi_processor_count": 4, "cube_core_num": 2, "vector_core_num": 4}
    return {**card_for("nvidia", "80"), "name": "cpu", "gcnArchName": "cpu", **cores}


#: What a stack's `properties` may set. The compute capability and the warp size come from its `arch`.
SETTABLE = (
    *(name for name in interpreters_card() if name not in ("major", "minor", "warp_size", "gcnArchName")),
    "clock_rate",
    "memory_clock_rate",
    "memory_bus_width",
)
