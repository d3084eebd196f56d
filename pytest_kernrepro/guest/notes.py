"""How a case's process tells the agent what its exit status and output cannot.

Each note is written at once, so it survives a crash that follows it.
"""

from __future__ import annotations

import json
import os
from typing import Any

#: Starts the key of a compile in a forked child, which is true until that has ended well.
UNFINISHED = "unfinished "
#: The file with one line for each compile that has ended: its seconds, and the kernel's name.
COMPILES = "compiles"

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
