"""Puts a wrapper around a function of another package."""

from __future__ import annotations

import functools
from typing import Any, Callable

from .. import FOLDER

#: Set in a user's command, whose tracebacks must read as they would without us.
hides_our_frames = False


def wrap(owner: Any, name: str, wrapper: Callable[..., Any], *, optional: bool = False) -> None:
    """Make `owner.name(...)` call `wrapper(original, ...)`. An `optional` function may be absent."""
    if optional and getattr(owner, name, None) is None:
        return
    original = getattr(owner, name)

    def replacement(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    def unseen_replacement(*args: Any, **kwargs: Any) -> Any:
        try:
            return wrapper(original, *args, **kwargs)
        except BaseException as error:
            error.__traceback__ = without_our_frames(error.__traceback__)
            raise

    setattr(owner, name, functools.wraps(original)(unseen_replacement if hides_our_frames else replacement))


def without_our_frames(first: Any) -> Any:
    """Unlink our entries from a traceback that starts with one. Before Python 3.11 that first one is still shown."""
    entry = first
    while entry.tb_next:
        if entry.tb_next.tb_frame.f_code.co_filename.startswith(FOLDER):
            entry.tb_next = entry.tb_next.tb_next
        else:
            entry = entry.tb_next
    return first.tb_next
