"""Does once per guest what Triton would repeat in every case. Kernels are never kept."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
from fnmatch import fnmatchcase

from .. import wire
from ..common.files import names_in

# The C modules through which Triton talks to the driver. Triton files each under a hash of its source.
_HELPER = re.compile(r"(\w+_utils|__triton_launcher)\b[\w.-]*\.so")


def compute_key() -> None:
    """Have Triton hash its own files now. It reads hundreds of megabytes for that, and remembers the answer."""
    if os.environ.get("TRITON_INTERPRET") == "1":
        return
    for name in ("triton.runtime.cache", "triton.compiler.compiler"):
        key = getattr(sys.modules.get(name), "triton_key", None)
        if hasattr(key, "cache_info"):
            with contextlib.suppress(Exception):  # the case will meet the same failure by itself
                key()  # type: ignore[misc]
            return


def copy_helpers(source: str, target: str, env: wire.Env) -> None:
    """Copy the entries of a Triton cache that hold nothing but a C helper: Triton's usual ones, or the vendor's."""
    globs = (env.get(wire.LAUNCHER_FILES) or "").split()

    def is_helper(name: str) -> bool:
        return bool(_HELPER.fullmatch(name)) or any(fnmatchcase(name, glob) for glob in globs)

    with contextlib.suppress(OSError):
        for key in os.listdir(source):
            names = names_in(os.path.join(source, key))  # a lock file may lie among the entries
            if names and all(map(is_helper, names)) and not os.path.exists(os.path.join(target, key)):
                shutil.copytree(os.path.join(source, key), os.path.join(target, key))
