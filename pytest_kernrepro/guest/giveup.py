"""How a hook ends a case that has met one of our limits, so that the limit is never taken for the stack's failure."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

from . import notes

EXIT_SKIP = 77


def cannot_run(reason: str) -> NoReturn:
    """Skip the case, whatever the script would catch."""
    sys.stdout.flush()
    os.write(2, f"\n{reason}\n".encode("utf-8", "backslashreplace"))
    os._exit(EXIT_SKIP)


def fault(message: str) -> NoReturn:
    """Make the verdict `error`, even if the script catches the exception that this raises."""
    notes.note(fault=message)
    raise NotImplementedError(message)
