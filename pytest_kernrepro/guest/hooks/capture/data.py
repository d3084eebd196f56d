"""Saves the values of a launch's tensors. Whatever goes wrong here, the job can go on."""

from __future__ import annotations

import ctypes
import os
import shutil
import sys
from typing import Any, Mapping

from ...common.launch_data import BEFORE, MIB, MOST_PACKED, MOST_READ, Step, kept_at, packed
from .describe import Described


class NotSaved(Exception):
    """Says why a launch's values were not saved."""


class TooLarge(NotSaved):
    """Says which limit on one launch's values they pass."""


class NoRoom(NotSaved):
    """Says that the disk takes no more."""


def save(described: Described, folder: str, step: Step) -> None:
    """Make the folder hold the present values of the storages that the step keeps, or raise `NotSaved`."""
    shutil.rmtree(folder, ignore_errors=True)
    write({name + BEFORE: data for name, data in read(described, step).items()}, folder)


def read(described: Described, step: Step) -> dict[str, bytes]:
    """Return the bytes of the storages that the step keeps, by name, once the launches before have ended."""
    storages = described.record["storages"]
    kept = [index for index in kept_at(step, described.record) if described.storages[index] is not None]
    require_readable(sum(storages[index]["bytes"] for index in kept))
    # Copying from the device waits for its stream, so memory on the host is read after that.
    kept.sort(key=lambda index: storages[index]["place"] != "device")
    try:
        return {storages[index]["name"]: bytes_of(described.storages[index]) for index in kept}
    except Exception as error:
        raise NotSaved(f"its tensors could not be read ({type(error).__name__}: {error})") from error


def require_readable(size: int) -> None:
    if size > MOST_READ:
        raise TooLarge(f"its tensors lie in {size / MIB:,.0f} MiB of memory, and the limit is {MOST_READ // MIB} MiB")


def bytes_of(storage: Any) -> bytes:
    torch = sys.modules["torch"]
    # The job's own modes, such as that of selective checkpointing, must not see our operations.
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        on_host = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage).cpu()
        return ctypes.string_at(on_host.data_ptr(), on_host.numel())


def write(contents: Mapping[str, bytes], folder: str) -> None:
    """Write the files into a new folder, or raise `NotSaved` and leave no folder."""
    files, size = {}, 0
    for name, data in contents.items():
        files[name] = packed(data)
        size += len(files[name])
        if size > MOST_PACKED:
            raise TooLarge(f"its data takes more than the limit of {MOST_PACKED // MIB} MiB for one script")
    try:
        os.makedirs(folder)
        for name, data in files.items():
            with open(os.path.join(folder, name), "wb") as file:
                file.write(data)
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise NoRoom(f"its data could not be written ({error.strerror or error})") from error
