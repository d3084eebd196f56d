"""MetaX (MACA). To torch and JAX it looks like CUDA."""

import re

from pytest_kernrepro.vendors.base import Compile, Facts, Listed, Reading, Sdk, Vendor, find, gpu_card

_RELEASE = "{sdk}/Version.txt"
_SLICE = r"^\|\s*\d{3}\s+\d+\s+\d+\s+(\d+%)\s*\|\s*\d+/(\d+ MiB)"
#: The settings that act under one of its two pipeliners alone.
_NEED_BASIC = ("pipeline_load_num=1", "scenario=roll", "scenario=mla;singleshm")
_NEED_CPASYNC = (
    "scenario=unroll",
    "scenario=noaddropt",
    "TRITON_DISABLE_MACA_COMPILER_INT8_OPT=1",
    "TRITON_DISABLE_MACA_COMPILER_4G_ADDR_OPT=1",
)


def read(facts: Facts) -> Reading:
    screen = facts.tools.get("mx-smi", "")
    if "MOFFETT" in screen.upper():
        return Reading(
            sdk=find(r"\AVersion:(.+)", facts.files.get(_RELEASE)),
            warnings=("the `mx-smi` on PATH is Moffett AI's: put MetaX's before it",),
        )
    cards = re.findall(r"^GPU#(\d+)\s+(.+?)\s+(\w{4}:\w\w:\w\w\.\w)\s+(\S.*)", facts.tools.get("mx-smi -L", ""), re.M)
    slices = sorted({f"{share} of a card, {quota}" for share, quota in re.findall(_SLICE, screen, re.M)})
    details = {
        "BIOS": find(r"BIOS Version:\s*([\w.]+)", screen),
        "sGPU": "; ".join(slices),
        "MACA_AI_VERSION": facts.env.get("MACA_AI_VERSION"),
    }
    return Reading(
        # Not the suffix of the wheels: they run on other releases than their own.
        sdk=find(r"^Version:(.+)", facts.files.get(_RELEASE)) or find(r"MACA Version:\s*(\d[\w.-]*)", screen),
        driver=find(r"Kernel Mode Driver Version:\s*(\d[\w.-]*)", screen),
        listed=tuple(Listed(name, bus) for _, name, bus, state in cards if state.startswith("Available")),
        details={name: value for name, value in details.items() if value},
        warnings=tuple(
            f"card {index} is listed but not available, and is left out: pass it into the container to use it"
            for index, _, _, state in cards
            if not state.startswith("Available")
        ),
    )


VENDOR = Vendor(
    name="metax",
    title="MetaX",
    marker=r"(?i)metax|maca|^MX[CN]\d|^Device[ _]4000",
    looks_for="a device under a torch or JAX built for MACA (+metax, +maca or torch.version.maca)",
    distributions=("flagtree", "mcoplib", "vllm-metax"),
    signs=(("/dev/mxcd",),),
    masks=("MACA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    sdk=Sdk(
        ("MACA_PATH",),
        ("/opt/maca",),
        paths={"PATH": ("mxgpu_llvm/bin", "bin"), "LD_LIBRARY_PATH": ("lib", "mxgpu_llvm/lib", "ompi/lib")},
    ),
    files=(_RELEASE,),
    tools=("mx-smi", "mx-smi -L"),
    compilers=tuple(f"{{sdk}}/mxgpu_llvm/bin/{name}" for name in ("mxcc", "llvm-link", "llc", "opt", "mlir-opt")),
    support_files=(
        *(f"{{sdk}}/mxgpu_llvm/bin/{name}" for name in ("mlir-translate", "llvm-dis", "ld.lld")),
        "{sdk}/lib/maca_*lib.bc",
        "$TRITON_COMPILER_OPT_PATH/mxgpu_llvm/bin/mxcc",
    ),
    caches=("MACA_CACHE_PATH",),
    variables=("MACA_AI_VERSION",),
    read=read,
    launch_options={
        "pipeline": ("basic", "cpasync", ""),
        "pipeline_load_num": (1,),
        "scenario": (
            "unprefetch",
            "fullstage",
            "roll",
            "storeCoalesce",
            "dot_operands_out_loop",
            "cvt_shm_no_pad",
            "smemOffsetCache",
            "smemIndexOpt",
            "disable-live-range-split",
            "mla;singleshm",
            "unroll",
            "noaddropt",
        ),
    },
    needs_options={
        **dict.fromkeys(_NEED_BASIC, {"pipeline": "basic"}),
        **dict.fromkeys(_NEED_CPASYNC, {"pipeline": "cpasync"}),
        "TRITON_DISABLE_MACA_OPT_CVT_SHM_NO_PAD=1": {"scenario": "cvt_shm_no_pad"},
    },
    # These test for a value that is not empty, so "0" would turn them on as well.
    switches=dict.fromkeys(
        (
            "TRITON_DISABLE_MACA_OPT_MMA",
            "TRITON_DISABLE_CONSTANCY_LOAD_LAYOUT_OPT",
            "TRITON_DISABLE_MACA_MERGE_EQUAL_SHARED_LAYOUT",
            "TRITON_DISABLE_MACA_OPT_CVT_SHM_NO_PAD",
            "TRITON_DISABLE_MACA_COMPILER_INT8_OPT",
            "TRITON_DISABLE_MACA_COMPILER_4G_ADDR_OPT",
            "TRITON_ENABLE_MACA_MERGE_CONVERT_LAYOUT",
        ),
        ("1",),
    ),
    compile=Compile(
        arch=r"(?P<major>8)(?P<minor>\d)",
        example="80",
        backend="metax",
        target="maca",
        label="sm_{arch}",
        cards={"80": gpu_card("MetaX C500", 104, 64, 8, 2048, 64, 64)},
        properties={"*": {"warp_size": 64}},
        torch_version={"cuda": "11.6", "hip": None},
        libraries=("libmcruntime.so",),
        requires=("mxcc",),
    ),
    aliases=("maca", "muxi", "沐曦"),
)
