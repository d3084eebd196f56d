"""Intel (oneAPI)."""

import re

from pytest_kernrepro.vendors.base import Facts, Listed, Reading, Vendor, find

_CARDS = "xpu-smi discovery -j"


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
    variables=("IGC_*", "ZE_FLAT_DEVICE_HIERARCHY"),
    read=read,
    caches=("NEO_CACHE_DIR",),
    launch_options={"grf_mode": ("small", "large", "128", "256", "512", "auto")},
    needs_triton={
        **dict.fromkeys(("grf_mode=small", "grf_mode=large"), "<3.6"),
        **dict.fromkeys(("grf_mode=128", "grf_mode=256"), ">=3.6"),
        "grf_mode=512": ">=3.7.2",
    },
)
