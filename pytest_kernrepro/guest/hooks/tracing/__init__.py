"""Notes which of the host's chosen places in a script are reached, and which exceptions pass them.

Where a site has a token, only an instruction that loads that name or constant counts, which tells apart the two halves
of `if ready: build()`. Only functions that hold a site are watched, and only while there is something left to learn.
"""

from __future__ import annotations

import os
import sys

from ... import wire
from ...case import launches
from .sites import Sites

_settings: wire.TracingSettings
_folder: str


def install(settings: wire.TracingSettings) -> None:
    global _settings, _folder
    _settings, _folder = settings, os.getcwd()


def before_script() -> None:
    sites = Sites(_folder, _settings)
    launches.subscribe(launches.RECORD, sites.on_launch)
    # From Python 3.12 on, `sys.settrace` can crash the interpreter when it follows instructions in several threads.
    if hasattr(sys, "monitoring"):
        from .monitor import Monitor

        Monitor(sites).switch_on()
    else:
        from .tracer import Tracer

        Tracer(sites, _settings["events"]).switch_on()
