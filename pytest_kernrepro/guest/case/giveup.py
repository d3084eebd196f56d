"""Ends a case that has met one of our limits, so that the limit is never taken for the stack's failure."""

from __future__ import annotations

import os
import sys
import threading
from typing import Any, Callable, NoReturn

from .. import wire
from . import launches, notes

#: The limit that would excuse a failure now, or None before the first.
_excuse: str | None = None
#: For the id of a process that tests share, what skips one test and lets the process live.
_skips: dict[int, Callable[[str], NoReturn]] = {}


def skip_with(skip: Callable[[str], NoReturn]) -> None:
    _skips[os.getpid()] = skip


def cannot_run(reason: str) -> NoReturn:
    """Skip the case, whatever the script would catch."""
    if os.getpid() in _skips and threading.current_thread() is threading.main_thread():
        _skips[os.getpid()](reason)
    exit_as_skipped(reason)


def exit_as_skipped(reason: str) -> NoReturn:
    sys.stdout.flush()
    os.write(2, f"\n{reason}\n".encode("utf-8", "backslashreplace"))
    os._exit(wire.EXIT_SKIP)


def raise_error(message: str) -> NoReturn:
    """Make the verdict `error`, even if the script catches the exception that this raises."""
    notes.note(fault=message)
    raise NotImplementedError(message)


def error_if_it_fails(message: str) -> None:
    """Make the verdict `error` if the case fails before its next launch: the script may well do without."""
    global _excuse
    if _excuse is None:
        launches.subscribe(launches.CHANGE, _withdraw_excuse)
    _excuse = message
    notes.note(fault_if_it_fails=message)


def _withdraw_excuse(launch: launches.Launch, carry_on: Callable[[], Any]) -> Any:
    if _excuse:
        error_if_it_fails("")
    return carry_on()
