"""How a case's process tells the agent what its exit status and output cannot.

Each note is written at once, so it survives a crash that follows it.
"""

from __future__ import annotations

import json
import os
from typing import Any

#: Starts the key of a compile in a forked child, which is true until that has ended well.
UNFINISHED = "unfinished "
#: Starts the key of a failure that the exit status may not tell of. Its value has `how` the failure was lost, and
#: some of the keys of an `Observation`.
LOST = "lost "
#: Starts the key of the note that one of the host's goals has been reached. The goal's index follows.
REACHED = "reached "
#: The key of the note that tracing ended early, so that a goal may have been reached unseen.
TRACING_STOPPED = "tracing stopped"
#: The file with one line for each compile that has ended: its seconds, and the kernel's name.
COMPILES = "compiles"
_MESSAGE_KEPT = 32 * 1024

_folder = ""


def open_in(folder: str) -> None:
    global _folder
    _folder = folder


def note(**facts: Any) -> None:
    """Record facts about this run. The last value of a key wins, except for `fault`, where the first does.

    `fault="..."` says that the run proves nothing about the build, and `kernels=N` counts compiled kernels.
    """
    descriptor = os.open(os.path.join(_folder, "notes"), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    with os.fdopen(descriptor, "w") as file:
        file.write(json.dumps(facts) + "\n")


def described(error: BaseException) -> dict[str, Any]:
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
    """Text files left here go back to the host, which keeps them when the case did not pass."""
    folder = os.path.join(_folder, "ir")
    os.makedirs(folder, exist_ok=True)
    return folder


def read(folder: str) -> dict[str, Any]:
    """All that a finished case noted."""
    facts: dict[str, Any] = {}
    try:
        with open(os.path.join(folder, "notes")) as file:
            lines = file.readlines()
    except OSError:
        return facts
    for line in lines:
        try:
            noted = json.loads(line)
        except ValueError:
            continue  # torn by a kill
        if "fault" in facts:
            noted.pop("fault", None)
        facts.update(noted)
    return facts
