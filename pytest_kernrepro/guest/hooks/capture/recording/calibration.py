"""A hook that completes a recording's data folder while its script runs on the stack that recorded it.

The script then goes on to its own launch, so its own check is the proof that the files fit.
"""

from __future__ import annotations

import base64
import functools
import os
import sys
from typing import Any, Callable

from .... import wire
from ....case import launches, notes
from ....case.launches import Launch
from ....common.launch_data import packed
from ..data import bytes_of
from .experiments import Experiments


def install(settings: wire.CalibrationSettings) -> None:
    launches.subscribe(launches.CHANGE, functools.partial(_before_launch, settings))


def _before_launch(settings: wire.CalibrationSettings, launch: Launch, carry_on: Callable[[], Any]) -> Any:
    frame: Any = sys._getframe()
    while (frame.f_code.co_name, frame.f_globals.get("__name__")) != ("main", "__main__"):
        frame = frame.f_back
    contents = Experiments(settings, frame.f_locals, carry_on).better_files()
    files = {name: packed(bytes_of(values.clone().untyped_storage())) for name, values in contents.items()}
    for name, data in files.items():
        with open(os.path.join(settings["folder"], name), "wb") as file:
            file.write(data)
    notes.note(calibrated={name: base64.b64encode(data).decode() for name, data in files.items()})
    return carry_on()
