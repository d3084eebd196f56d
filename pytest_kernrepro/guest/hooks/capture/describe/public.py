"""Decides what a script may import, and finds the names under which Triton and torch publish things."""

from __future__ import annotations

import re
import sys
from typing import Any

#: The parts of Python's own library that a kernel can use while it is compiled.
_STANDARD = frozenset(
    "abc builtins collections copy dataclasses enum functools itertools math operator os posix sys types typing".split()  # noqa: SIM905
)
_LANGUAGE, _GLUON = "triton.language", "triton.experimental.gluon"
#: Where names are looked for first. They move between releases less than the modules that define them do.
_PREFERRED = (_LANGUAGE, f"{_LANGUAGE}.math", f"{_GLUON}.language", "triton", _GLUON)
#: The functions of `triton.language` that came or went between 3.0 and 3.9.
_COME_AND_GO = re.compile(
    r".*descriptor.*|advance|make_block_ptr|add|sub|mul|assume|atomic_(load|store|poll)|bitonic_merge|dot_scaled"
    r"|gather|map_elementwise|reduce_or|(un)?squeeze|topk"
)


def may_import(module: str) -> bool:
    """Return whether a script may import a module. torch's inner modules, such as Inductor's, count as a library."""
    package = module.partition(".")[0]
    return module == "torch" or package == "triton" or package.lstrip("_") in _STANDARD


def is_in_some_releases(module: str, name: str) -> bool:
    return module == _LANGUAGE and bool(_COME_AND_GO.fullmatch(name))


def home_of(value: Any) -> str:
    """Return the module whose source defines a value. A kernel and a wrapper report another."""
    function = getattr(value, "fn", None) or getattr(value, "__wrapped__", None) or value
    return str(getattr(function, "__module__", None) or type(value).__module__)


def public_name(value: Any) -> tuple[str, str] | None:
    """Return a module that a script may import, and the name that the value has in it."""
    home = home_of(value)
    if not may_import(home):
        return None
    name = str(getattr(value, "__name__", None) or getattr(getattr(value, "fn", None), "__name__", ""))
    for places in (_PREFERRED, [home]):
        contents = [(place, vars(sys.modules[place])) for place in places if place in sys.modules]
        found = [(place, name) for place, names in contents if name in names and names[name] is value] or [
            (place, other) for place, names in contents for other, each in list(names.items()) if each is value
        ]
        if found:
            return found[0]
    # The interpreter replaces Triton's functions, so a library may hold one that its module no longer does.
    if callable(value) and getattr(value, "__qualname__", "") == name and hasattr(sys.modules.get(home), name):
        is_in_language = ".extra" not in home and home.startswith(_LANGUAGE) and hasattr(sys.modules[_LANGUAGE], name)
        return _LANGUAGE if is_in_language else home, name
    return None
