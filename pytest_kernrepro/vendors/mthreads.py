"""Moore Threads (MUSA)."""

from pytest_kernrepro.vendors.base import Facts, Reading, Sdk, Vendor, find

_RELEASE = "{sdk}/version.json"


def read(facts: Facts) -> Reading:
    return Reading(
        sdk=find(r'(?i)"musa_toolkits?":\s*\{[^}]*?"version":\s*"(.+?)"', facts.files.get(_RELEASE)),
        driver=find(r"Driver Version\s*:\s*(\d[\w.-]*)", facts.tools.get("mthreads-gmi")),
    )


VENDOR = Vendor(
    name="mthreads",
    title="Moore Threads",
    marker=r"^MTT |^torch\.musa$|\+musa",
    looks_for="a device under torch_musa",
    torch_device="musa",
    extension="torch_musa",
    distributions=("torch-musa", "flagtree"),
    signs=(("/dev/mtgpu*",),),
    masks=("MUSA_VISIBLE_DEVICES",),
    sdk=Sdk(("MUSA_HOME",), ("/usr/local/musa",), paths={"PATH": ("bin",), "LD_LIBRARY_PATH": ("lib",)}),
    files=(_RELEASE,),
    tools=("mthreads-gmi",),
    compilers=("{sdk}/bin/mcc", "{sdk}/bin/llc"),
    variables=("MUSA_ENABLE_*", "MUSA_LAUNCH_BLOCKING"),
    read=read,
    aliases=("moorethreads", "musa", "摩尔线程"),
)
