"""Works out which packages can decide how a script behaves."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pytest_kernrepro.model import CORE_PACKAGES, Case, Repro
from pytest_kernrepro.rules import conditions

#: Components that decide how another behaves: jaxlib holds XLA, and torch.compile writes Triton.
_DEPENDS_ON = {"jax": ("jaxlib",), "torch": ("triton",)}


def packages(repro: Repro, cases: Iterable[Case], *, interpreted: bool = False) -> set[str]:
    """Return the distributions that these cases use, or that an entry names. A script that names none may use all."""
    dependencies = (*repro.dependencies, *(each for case in cases for each in case.dependencies))
    used = {conditions.dependency_name(each) for each in dependencies}
    used.update(re.findall(rf"\b(?:import|from)\s+({'|'.join(CORE_PACKAGES)})\b", repro.source))
    used = used or set(CORE_PACKAGES)
    if "triton" in used and interpreted:
        used.add("numpy")
    used.update(other for name in list(used) for other in _DEPENDS_ON.get(name, ()))
    used.update(key for entry in repro.entries for key in entry.when if key not in conditions.FACT_KEYS)
    return used
