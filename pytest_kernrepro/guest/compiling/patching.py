"""Puts a wrapper around a function of somebody else's."""

from __future__ import annotations

import functools
from typing import Any, Callable


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """From now on, `owner.name(...)` calls `wrapper(original, ...)`."""
    original = getattr(owner, name)

    def replacement(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, functools.wraps(original)(replacement))
