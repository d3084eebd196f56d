"""Cambricon (Neuware)."""

from pytest_kernrepro.vendors.base import Facts, Reading, Sdk, Vendor, find

_RELEASE = "{sdk}/version.txt"


def read(facts: Facts) -> Reading:
    return Reading(
        sdk=find(r"(\d+\.\d[\w.-]*)", facts.files.get(_RELEASE)),
        driver=find(r"Driver\s*:?\s*v?(\d[\w.]*)", facts.tools.get("cnmon")),
    )


VENDOR = Vendor(
    name="cambricon",
    title="Cambricon",
    marker=r"^MLU\d|^torch\.mlu$",
    looks_for="a device under torch_mlu",
    torch_device="mlu",
    extension="torch_mlu",
    distributions=("torch-mlu",),
    signs=(("/dev/cambricon_dev[0-9]*",),),
    masks=("MLU_VISIBLE_DEVICES",),
    sdk=Sdk(("NEUWARE_HOME",), ("/usr/local/neuware",), paths={"PATH": ("bin",), "LD_LIBRARY_PATH": ("lib64",)}),
    files=(_RELEASE,),
    tools=("cnmon",),
    compilers=("{sdk}/bin/cncc", "{sdk}/bin/cnas"),
    read=read,
    aliases=("mlu", "寒武纪"),
)
