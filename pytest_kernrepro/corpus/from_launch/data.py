"""Gives a script the saved values of its launch's tensors, from a folder beside it."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_kernrepro.corpus.from_launch import Additions, free_name, layout
from pytest_kernrepro.files.text import MIB
from pytest_kernrepro.guest.common.launch_data import BEFORE, STEPS, kept_at
from pytest_kernrepro.guest.common.launch_record import LaunchRecord
from pytest_kernrepro.model import KernreproError

_LOAD = '''def {load}(name, dtype):
    """Return a flat tensor from a file of the data folder, which holds its gzipped bytes."""
    data = bytearray(gzip.decompress(({folder} / f"{{name}}.raw.gz").read_bytes()))
    return torch.frombuffer(data, dtype=torch.uint8, count=len(data) - len(data) % dtype.itemsize).view(dtype)'''


@dataclass(frozen=True)
class Data:
    """Holds the choice of the storages that keep their values. The others are zeros."""

    record: LaunchRecord
    saved: Path  # the folder that the guest wrote
    kept: tuple[int, ...] = ()  # indices into the record's storages

    @property
    def files(self) -> list[Path]:
        return [self.saved / (self.record["storages"][index]["name"] + BEFORE) for index in self.kept]

    @property
    def words(self) -> str:
        """Return what the script holds of the job's data, for a summary."""
        names = ", ".join(self.record["storages"][index]["name"] for index in self.kept)
        return f"the values of {names} ({size_of(self.files)})" if names else "no data"

    def additions(self, stem: str) -> Additions:
        """Return the source that loads the values, for the script whose file has this stem."""
        if not self.kept:
            return Additions()
        load, folder = free_name(self.record, "load"), free_name(self.record, "DATA")
        contents = {}
        for index in self.kept:
            storage = self.record["storages"][index]
            shape = "" if len(storage["shape"]) == 1 else f".view({', '.join(map(str, storage['shape'])) or '()'})"
            contents[index] = f"{load}({layout.quoted(storage['name'])}, torch.{storage['dtype']}){shape}"
        place = f"{folder} = pathlib.Path(__file__).parent / {layout.quoted(folder_beside(Path(f'{stem}.py')).name)}"
        return Additions(["import gzip", "import pathlib"], [place, _LOAD.format(load=load, folder=folder)], contents)

    def copy_beside(self, script: Path) -> None:
        put_beside(script, self.files)


def steps(record: LaunchRecord, saved: Path) -> list[Data]:
    """Return the choices that the saved files allow, from no data to all of it."""
    choices = [Data(record, saved, kept) for kept in dict.fromkeys(tuple(kept_at(step, record)) for step in STEPS)]
    return [data for data in choices if all(path.is_file() for path in data.files)]


def folder_beside(script: Path) -> Path:
    """Return a script's data folder. Its `_` keeps it from being collected, and makes it travel with the script."""
    return script.with_name(f"_{script.stem}")


def put_beside(script: Path, files: Iterable[Path]) -> None:
    """Make the script's data folder hold copies of these files and no others. Without files there is no folder."""
    folder = folder_beside(script)
    shutil.rmtree(folder, ignore_errors=True)
    try:
        for path in files:
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / path.name)
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise KernreproError(f"{folder}: cannot be written: {error.strerror or error}") from None


def size_of(files: Iterable[Path]) -> str:
    size = sum(path.stat().st_size for path in files)
    return f"{size / MIB:.1f} MiB" if size >= MIB else f"{-(-size // 1024)} KiB"
