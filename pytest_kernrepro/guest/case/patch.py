"""Puts a wrapper around a function of another package."""

from __future__ import annotations

import functools
from typing import Any, Callable


def wrap(owner: Any, name: str, wrapper: Callable[..., Any], *, optional: bool = False) -> None:
    """Make `owner.name(...)` call `wrapper(original, ...)`. An `optional` function may be absent."""
    if optional and getattr(owner, name, None) is None:
        return
    original = getattr(owner, name)

    def replacement(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, functools.wraps(original)(replacement))
