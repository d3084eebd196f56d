"""Hygon (DTK). Its torch and its `rocm-smi` pose as AMD's."""

from pytest_kernrepro.vendors import amd
from pytest_kernrepro.vendors.base import Facts, Reading, Sdk, Vendor, find

_DRIVER = "hy-smi --showdriverversion"
_RELEASE = "{sdk}/.info/rocm_version"


def read(facts: Facts) -> Reading:
    root = facts.env.get("DTKROOT") or facts.env.get("ROCM_PATH")
    return Reading(
        sdk=find(r"dtk-(\d[\w.]*)", root) or find(r"^(\d\S*)", facts.files.get(_RELEASE)),
        driver=find(
            r'(?i)driver version"?:\s*"?(\d[^\s"]*)', facts.tools.get(_DRIVER), facts.tools.get(amd.LIST_CARDS)
        ),
        listed=amd.cards(facts.tools.get(amd.LIST_CARDS, ""), "Chengdu"),
    )


VENDOR = Vendor(
    name="hygon",
    title="Hygon",
    marker=r"(?i)\+das|[+.]dtk|^torch\.__hcu_version__$|hygon|^(K100|Z100|BW\d*)(?![a-z])|\b[DH]CU\b",
    looks_for="a device under a torch or JAX built for DTK (+das, dtk)",
    attributes=("torch.__hcu_version__",),
    distributions=("flagtree",),
    signs=(("/dev/mkfd",), ("/dev/kfd", "hy-smi"), ("/dev/kfd", "/opt/hyhal")),
    masks=("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    outer_mask="ROCR_VISIBLE_DEVICES",
    sdk=Sdk(("DTKROOT", "ROCM_PATH"), ("/opt/dtk", "/opt/dtk-*"), script="env.sh"),
    files=(_RELEASE,),
    tools=(amd.LIST_CARDS, _DRIVER),
    compilers=("{sdk}/llvm/bin/clang", "{sdk}/llvm/bin/ld.lld"),
    variables=("HSA_OVERRIDE_GFX_VERSION",),
    read=read,
    launch_options={"waves_per_eu": (1, 2)},
    arch_shape=r"gfx.*",
    aliases=("dcu", "海光"),
)
