"""AMD (ROCm)."""

import json

from pytest_kernrepro.vendors.base import Compile, Facts, Listed, Reading, Sdk, Vendor, find, gpu_card

LIST_CARDS = "rocm-smi --showproductname --showuniqueid --showdriverversion --json"
_VERSION = "amd-smi version"
_RELEASE = "{sdk}/.info/version"
_MODULE = "/sys/module/amdgpu/version"
#: On Radeon cards torch counts pairs of compute units.
_CARDS = {
    "gfx908": gpu_card("AMD Instinct MI100", 120, 32, 8, 2560, 64, 64),
    "gfx90a": gpu_card("AMD Instinct MI210", 104, 64, 8, 2048, 64, 64),
    "gfx942": gpu_card("AMD Instinct MI300X", 304, 192, 4, 2048, 64, 64),
    "gfx950": gpu_card("AMD Instinct MI355X", 256, 288, 4, 2048, 160, 160),
    "gfx1030": gpu_card("AMD Radeon RX 6900 XT", 40, 16, 4, 2048, 64, 64),
    "gfx1100": gpu_card("AMD Radeon RX 7900 XTX", 48, 24, 6, 2048, 64, 64),
    "gfx1101": gpu_card("AMD Radeon RX 7800 XT", 30, 16, 4, 2048, 64, 64),
    "gfx1200": gpu_card("AMD Radeon RX 9060 XT", 16, 16, 4, 2048, 64, 64),
    "gfx1201": gpu_card("AMD Radeon RX 9070 XT", 32, 16, 8, 2048, 64, 64),
}


def cards(output: str, maker: str) -> tuple[Listed, ...]:
    """Return one maker's cards in the JSON of `rocm-smi`, which Hygon ships too."""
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
    # A wheel brings its own ROCm, so its version comes before the machine's.
    wheel = facts.attributes.get("torch.version.rocm") or find(r"\+rocm(\d+(\.\d+)*)", facts.packages.get("torch"))
    installed = find(r"^(\d[\d.]*)", facts.files.get(_RELEASE))
    return Reading(
        sdk=wheel or installed or find(r"ROCm version: (\d\S*)", facts.tools.get(_VERSION)),
        driver=find(r"^(\S+)", facts.files.get(_MODULE))
        or find(r'"Driver version": "(.+?)"', facts.tools.get(LIST_CARDS)),
        listed=cards(facts.tools.get(LIST_CARDS, ""), "Advanced Micro Devices"),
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
    tools=(LIST_CARDS, _VERSION),
    compilers=("{sdk}/llvm/bin/ld.lld",),
    variables=("HSA_OVERRIDE_GFX_VERSION", "HSA_XNACK", "AMD_SERIALIZE_KERNEL"),
    read=read,
    launch_options={"waves_per_eu": (1, 2), "matrix_instr_nonkdim": (16, 32), "enable_fp_fusion": (False,)},
    switches={
        "AMDGCN_USE_BUFFER_OPS": ("0",),
        "TRITON_HIP_USE_ASYNC_COPY": ("0",),
        "TRITON_HIP_USE_BLOCK_PINGPONG": ("0",),
    },
    arch_shape=r"gfx.*",
    compile=Compile(
        arch=r"gfx(?P<major>[1-9]\d?)(?P<minor>\d)[0-9a-f]",
        example="gfx942",
        backend="amd",
        target="hip",
        cards=_CARDS,
        properties={"*": {"warp_size": 32, "gcnArchName": "{arch}"}, "gfx9*": {"warp_size": 64}},
        torch_version={"hip": "7.0", "cuda": None},
        libraries=("libamdhip64.so", "libamd_smi.so"),
        resources={
            "n_regs": ("amdgcn", r"\.vgpr_count:\s*(\d+)", 1),
            "n_spills": ("amdgcn", r"\.private_segment_fixed_size:\s*(\d+)", 4),
        },
        adapters={"external_lld": "*", "inductor": "*"},
        uses_sdk=False,
    ),
    aliases=("rocm",),
)
