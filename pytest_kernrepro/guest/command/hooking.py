"""Installs a command's hooks in one of its processes."""

from __future__ import annotations

import json
import os

from .. import wire
from ..case import notes, patch, records


def install(folder: str) -> None:
    """Install the hooks that the command's folder names. The process goes on without one that fails."""
    try:
        with open(os.path.join(folder, "hooks.json")) as file:
            settings = json.load(file)
        notes.open_in(records.open_in(settings["processes"], os.path.join(folder, "pulse")))
    except OSError:
        return
    patch.hides_our_frames = True
    for name, own in settings["hooks"].items():
        try:
            wire.module_of(name).install(own)
        except Exception as error:
            notes.note(fault=f"the hook `{name}` could not be set up: {type(error).__name__}: {error}")
