"""Lets a case's process tell the agent what its exit status and output cannot. `wire.Notes` lists the keys.

Each note is written at once, so it survives a crash that follows it.
"""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any, cast

from .. import wire
from ..common import files

if TYPE_CHECKING:
    from typing_extensions import Unpack

#: The file with one line for each compile that has ended: its seconds, and the kernel's name.
COMPILES = "compiles"
#: The file that `start_clock` makes.
STARTED = "started"
_MESSAGE_KEPT = 32 * 1024

_folder = ""
#: The id of the case's own process, which its children do not have.
pid = 0


def open_in(folder: str) -> None:
    global _folder, pid
    _folder, pid = folder, os.getpid()


def path(name: str) -> str:
    """Return the path of a file in the case's folder."""
    return os.path.join(_folder, name)


def start_clock() -> None:
    """Tell the agent that the case's time limit counts from now."""
    os.close(os.open(path(STARTED), os.O_WRONLY | os.O_CREAT, 0o600))


def note(**facts: Unpack[wire.Notes]) -> None:
    descriptor = os.open(os.path.join(_folder, "notes"), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    with os.fdopen(descriptor, "w") as file:
        file.write(json.dumps(facts) + "\n")


def described(error: BaseException) -> wire.Raised:
    """Return an exception's classes and its text, under the names that an `Observation` gives them."""
    try:
        message = str(error)
    except Exception:
        message = ""
    if len(message) > 2 * _MESSAGE_KEPT:
        head, tail = message[:_MESSAGE_KEPT].rpartition(" ")[0], message[-_MESSAGE_KEPT:].partition(" ")[2]
        message = f"{head}\n[...]\n{tail}"
    names = [f"{kind.__module__}.{kind.__name__}" for kind in type(error).__mro__[:-1]]
    return {"exception": names, "message": message}


def compiled(name: str, seconds: float) -> None:
    """Tell the agent, while the case still runs, that a compile has ended."""
    with open(os.path.join(_folder, COMPILES), "a", encoding="utf-8") as file:
        file.write(f"{seconds:.3f} {name}\n")


def ir_folder() -> str:
    """Return the folder whose text files go back to the host, which keeps them if the case did not pass."""
    folder = os.path.join(_folder, "ir")
    os.makedirs(folder, exist_ok=True)
    return folder


def read(folder: str = "") -> wire.Notes:
    """Return all that a case has noted: the one in the folder, or else this one."""
    facts: dict[str, Any] = {}
    for line in files.text(os.path.join(folder or _folder, "notes")).splitlines():
        try:
            noted = json.loads(line)
        except ValueError:
            continue  # torn by a kill
        for key, value in noted.items():
            if key in ("reached", "sought"):
                facts.setdefault(key, []).extend(value)
            elif key in ("lost", "unfinished"):
                facts.setdefault(key, {}).update(value)
            elif key != "fault" or key not in facts:
                facts[key] = value
    return cast(wire.Notes, facts)
