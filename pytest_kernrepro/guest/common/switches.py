"""Picks the switches out of an environment."""

from __future__ import annotations

import fnmatch
import functools
import re
from typing import Mapping, Sequence

#: Addresses, and places to keep things: they differ between machines that hold the same build.
_NOT_A_SWITCH = re.compile(
    r"(^|_)(HOST|PORT|ADDR|ADDRESS|URL|ENDPOINT|USER|DIR|HOME|ROOT)$|_(SERVICE_PORT|PORT_\d+)_|_DUMP_PATH$"
    r"|^XLA_PYTHON_CLIENT_|^JAX_(PROCESS_ID|LOCAL_DEVICE_IDS|\w+_VISIBLE_DEVICES)$"
)
_PLACE = re.compile(r"(?<![^\s=,:;'\"])(\w+://|~?/|\.\.?/)[^\s,;'\"]*")


def matching(env: Mapping[str, str], patterns: Sequence[str]) -> dict[str, str]:
    """Return the variables that match one of the globs, with each path or address in their values left out.

    `!NAME` among the globs leaves that variable out.
    """
    names = (name for name in filter(_any_of(tuple(patterns)).match, env) if f"!{name}" not in patterns)
    return {name: _PLACE.sub("<path>", env[name]) for name in sorted(names) if not _NOT_A_SWITCH.search(name)}


@functools.lru_cache(maxsize=None)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")
