"""Adds to a failed case's log the error codes that reach only CANN's log files."""

from __future__ import annotations

import glob
import os
import re
from typing import Iterator

from .. import wire

_FOLDER = ".cann-logs"
_VARIABLE = "ASCEND_PROCESS_LOG_PATH"
_ERROR = re.compile(r"\[ERROR\]|Err[Cc]ode: ?F")
_MAX_LINES = 40
_MAX_WIDTH = 1000


def install(settings: wire.NoSettings) -> None:
    """Send the logs to the case's own folder, where no other process's errors can be taken for this one's."""
    folder = os.path.abspath(_FOLDER)
    os.makedirs(folder, exist_ok=True)
    usual = os.environ.get(_VARIABLE) or os.path.expanduser("~/ascend/log")
    # A CANN that was loaded before the fork may have chosen its folder already. There, files are named by process id.
    with open(os.path.join(folder, "elsewhere"), "w") as file:
        file.write(os.path.join(glob.escape(usual), "*", "*", f"*-{os.getpid()}_*.log"))
    os.environ[_VARIABLE] = folder


def collect(settings: wire.NoSettings) -> str:
    """Return the first errors in the files. Those with a code are kept ahead of the rest."""
    errors = [line for path in _files() for line in _errors(path)]
    kept = set(sorted(range(len(errors)), key=lambda index: "ode: F" not in errors[index])[:_MAX_LINES])
    return "".join(line for index, line in enumerate(errors) if index in kept)


def _files() -> Iterator[str]:
    yield from sorted(glob.glob(os.path.join(_FOLDER, "**", "*.log"), recursive=True))
    with open(os.path.join(_FOLDER, "elsewhere")) as file:
        started = os.fstat(file.fileno()).st_mtime
        yield from (path for path in sorted(glob.glob(file.read())) if os.path.getmtime(path) >= started)


def _errors(path: str) -> list[str]:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return [line[:_MAX_WIDTH].rstrip() + "\n" for line in file if _ERROR.search(line)]
    except OSError:
        return []
