"""Iluvatar (CoreX). To torch, and even to Triton, it looks like CUDA."""

from pytest_kernrepro.vendors.base import Facts, Reading, Sdk, Vendor, find


def read(facts: Facts) -> Reading:
    screen = facts.tools.get("ixsmi")
    return Reading(
        sdk=find(r"corex-(\d[\w.]*)", facts.env.get("COREX_ROOT")) or find(r"IX-ML:\s*(\d[\w.]*)", screen),
        driver=find(r"Driver Version:\s*(\d[\w.]*)", screen),
    )


VENDOR = Vendor(
    name="iluvatar",
    title="Iluvatar",
    marker=r"(?i)corex|iluvatar|^(BI|MR)-V\d",
    looks_for="a device under a torch built for CoreX (+corex or torch.corex)",
    attributes=("torch.corex",),
    distributions=("flagtree",),
    signs=(("/dev/iluvatar[0-9]*",),),
    masks=("CUDA_VISIBLE_DEVICES",),
    sdk=Sdk(("COREX_ROOT",), ("/usr/local/corex",), paths={"PATH": ("bin",), "LD_LIBRARY_PATH": ("lib64",)}),
    tools=("ixsmi",),
    compilers=("{sdk}/bin/clang", "{sdk}/bin/llc"),
    read=read,
    aliases=("corex", "天数智芯"),
)
