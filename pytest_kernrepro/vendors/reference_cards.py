"""Works out the properties of the card that a stack presents when it has no device.

Libraries size their grids and choose their kernels by these figures.
"""

import re
from fnmatch import fnmatchcase

from pytest_kernrepro.vendors import nvidia
from pytest_kernrepro.vendors.base import Compile, Properties

#: Bytes of shared memory where no figure is known, so that no kernel is rejected for a limit that we guess.
_UNLIMITED = 1 << 30


def card_for(title: str, target: Compile, arch: str) -> Properties:
    """Return the properties for a compile stack of the vendor with that title."""
    known = sorted(target.cards, key=lambda name: (len(name), name))
    older = [name for name in known if (len(name), name) <= (len(arch), arch)] or known[:1]
    card = dict(target.cards[older[-1]] if older else {})
    if arch not in known:
        limits = ["shared_memory_per_block_optin", *(name for name in card if name.startswith("shared_memory"))]
        card.update(dict.fromkeys(limits, _UNLIMITED), name=f"{title} {arch}")
    card.setdefault("name", f"{title} {arch}")
    if found := re.fullmatch(target.arch, arch):
        card.update({part: int(digits) for part, digits in found.groupdict().items() if part in ("major", "minor")})
    for glob, figures in target.properties.items():
        for key, value in figures.items() if fnmatchcase(arch, glob) else ():
            card[key] = value.format(arch=arch, name=card["name"]) if isinstance(value, str) else value
    return card


#: What a stack that runs on the processor poses as. Libraries cannot be imported without a compute capability.
INTERPRETED = nvidia.COMPILE
#: Ampere has bfloat16, and none of the later features that an interpreter lacks. Few multiprocessors keep the grids
#: of persistent kernels small.
INTERPRETERS_CARD: Properties = {
    **card_for("", INTERPRETED, "80"),
    "name": "cpu",
    "gcnArchName": "cpu",
    "multi_processor_count": 4,
    "cube_core_num": 2,
    "vector_core_num": 4,
}
#: What a stack's `properties` may set. The compute capability and the warp size come from its `arch`.
SETTABLE = (
    *(name for name in INTERPRETERS_CARD if name not in ("major", "minor", "warp_size", "gcnArchName")),
    *("clock_rate", "memory_clock_rate", "memory_bus_width"),
)
