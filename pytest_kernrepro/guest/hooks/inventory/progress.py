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


def _count(name: str) -> None:
    """Add a byte to a file whose size is the count, which several processes can do at once."""
    paths = {each: os.path.join(records.shared_folder(), each) for each in ("asked for", "finished")}
    with contextlib.suppress(OSError):
        with open(paths[name], "ab") as file:
            file.write(b".")
        asked, done = (os.path.getsize(path) if os.path.exists(path) else 0 for path in paths.values())
        records.pulse[0] = asked * PULSE_OF_A_VARIANT + done
