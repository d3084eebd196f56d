"""Huawei Ascend (CANN)."""

import re

from pytest_kernrepro.vendors.base import Compile, Facts, Listed, Properties, Reading, Sdk, Vendor, find

_INSTALL = "{sdk}/*-linux/ascend_toolkit_install.info"
_RELEASES = ("{sdk}/version.info", "{sdk}/share/info/runtime/version.info")
_DRIVER = "/usr/local/Ascend/driver/version.info"
#: The two rows of a chip: card, name and health, then chip and bus address.
_CHIP = r"^\|\s*(\d+)\s+(\w*[A-Za-z][\w-]*)\s*\|\s*(\w+)\s*\|.*\n\|\s*(\d+)[\d ]*\|\s*(\S+)"


def read(facts: Facts) -> Reading:
    screen = facts.tools.get("npu-smi info", "")
    chips = re.findall(_CHIP, screen, re.MULTILINE)
    warnings = [
        f"npu-smi gives the health of card {card}, chip {chip} as {health}: see `npu-smi info -t health -i {card}`"
        for card, _, health, chip, _ in chips
        if health != "OK"
    ]
    if refusal := find(r"^(dcmi .* failed.*)", screen):
        warnings.append(
            f"npu-smi says `{refusal}`: see that no other container holds the card, and that the driver is mounted"
        )
    return Reading(
        sdk=find(r"^[Vv]ersion=(.+)", *map(facts.files.get, (_INSTALL, *_RELEASES))),
        driver=find(r"npu-smi \S+\s+Version:\s*([\w.]+)", screen) or find(r"^Version=(.+)", facts.files.get(_DRIVER)),
        arch=facts.devices[0].name if facts.devices else None,  # the SoC's name is also Triton's target
        listed=tuple(Listed(name, f"{bus}-{chip}" if ":" in bus else "") for _, name, _, chip, bus in chips),
        warnings=tuple(warnings),
    )


def _chip(cubes: int, memory: int, l2: int) -> Properties:
    """Return the properties of a chip with that many cube cores, GiB of memory and MiB of L2."""
    cores = {"cube_core_num": cubes, "vector_core_num": 2 * cubes, "multi_processor_count": cubes}
    return {"name": "{arch}", "warp_size": 0, "total_memory": memory << 30, "L2_cache_size": l2 << 20, **cores}


VENDOR = Vendor(
    name="ascend",
    title="Ascend",
    marker=r"^Ascend|^torch\.npu$",
    looks_for="a device under torch_npu",
    torch_device="npu",
    extension="torch_npu",
    hooks=("devicelogs",),
    distributions=("torch-npu", "triton-ascend", "pypto", "flagtree", "vllm-ascend"),
    signs=(("/dev/davinci[0-9]*",),),
    masks=("ASCEND_RT_VISIBLE_DEVICES",),
    sdk=Sdk(
        ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"),
        ("/usr/local/Ascend/cann", "/usr/local/Ascend/ascend-toolkit/latest"),
        script="bin/setenv.bash",
    ),
    files=(_INSTALL, *_RELEASES, _DRIVER),
    tools=("npu-smi info",),
    compilers=("bisheng", "bishengir-compile", "ccec"),
    helpers=("launcher_cxx11abi*.so", "precompiled.h", "precompiled.h.gch"),
    extension_answers={
        "get_npu_format": 2,  # A cast to another layout skips the case, so every tensor has the plain one.
        "get_device_capability": None,
    },
    variables=("ASCEND_LAUNCH_BLOCKING", "TASK_QUEUE_ENABLE", "ENABLE_UNPUBLISHED_FEATURE"),
    read=read,
    launch_options={"multibuffer": (False,)},
    switches={"TRITON_ALL_BLOCKS_PARALLEL": ("1",)},
    compile=Compile(
        arch=r"Ascend\d\w+",
        example="Ascend910B4",
        backend="ascend",
        target="npu",
        properties={"*": _chip(24, 64, 192), "Ascend910B3": _chip(20, 64, 192), "Ascend910B4": _chip(20, 32, 96)},
        libraries=("libascendcl.so",),
        env={
            # These would have a compiler aim at another chip, or look for a device.
            **dict.fromkeys(("TRITON_ASCEND_ARCH", "ASCEND_HOME_PATH")),
            # PyPTO would write under the home folder, and say only there why a pass failed.
            "PYPTO_HOME": ".",
            "ASCEND_PROCESS_LOG_PATH": ".",
            "ASCEND_SLOG_PRINT_TO_STDOUT": "1",
        },
        adapters={"stop_at_linalg": "*", "pypto": "Ascend910B*"},
        uses_sdk=False,
    ),
    aliases=("huawei", "cann", "npu", "昇腾", "华为"),
)
