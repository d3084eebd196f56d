"""Notes the last Triton launch that began, as a record from which a script can repeat it on zeros."""

from __future__ import annotations

import glob
import os
from typing import Any, Callable

from .. import wire
from ..case import launches, notes
from ..case.launches import Launch
from ..common.launch_record import LaunchRecord
from .capture.describe import CannotStandAlone, describe


def install(settings: wire.NoSettings) -> None:
    of_stack = dict(os.environ)
    last: LaunchRecord | None = None

    def note(launch: Launch, carry_on: Callable[[], Any]) -> Any:
        nonlocal last
        set_by_script = [glob.escape(name) for name, value in os.environ.items() if of_stack.get(name) != value]
        try:
            record = describe(launch, set_by_script).record
        except CannotStandAlone:
            record = None
        if record != last:
            notes.note(launch=record)
            last = record
        return carry_on()

    launches.subscribe(launches.RECORD, note)
