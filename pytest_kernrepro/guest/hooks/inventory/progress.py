"""Tells the host how many variants the command's processes have asked for and finished, through its pulse."""

from __future__ import annotations

import contextlib
import os

from ...case import records
from ...common.inventory_records import PULSE_OF_A_VARIANT


def asked_for() -> None:
    _count("asked for")


def finished() -> None:
    _count("finished")


def unfinished() -> int:
    return _size("asked for") - _size("finished")


def _count(name: str) -> None:
    """Add a byte to a file whose size is the count, which several processes can do at once."""
    with contextlib.suppress(OSError):
        with open(os.path.join(records.shared_folder(), name), "ab") as file:
            file.write(b".")
        records.pulse[0] = _size("asked for") * PULSE_OF_A_VARIANT + _size("finished")


def _size(name: str) -> int:
    with contextlib.suppress(OSError):
        return os.path.getsize(os.path.join(records.shared_folder(), name))
    return 0
