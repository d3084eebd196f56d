"""Fills a case's folder before it runs, and reads from it afterwards.

The folder's path is the same for every case of a guest, so a warm parent starts with the very environment that
its cases have. It is emptied in between.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import sys
from typing import Mapping

from .. import FOLDER, wire
from ..case import notes, turns
from ..common import carried, files

_MOST_IR = 32 * 1024 * 1024
_MOST_FRAMES = 60
_PLAIN_TORCH = re.compile(r"/torch/(?!_inductor|_dynamo)")
_OF_PYTEST = re.compile(r"-packages/(_pytest|pluggy)/")
_STAND_IN = tuple(
    f"{FOLDER}hooks/{name}" for name in ("device/", "compiling/unknowns/torch_values", "compiling/unknowns/shapes_only")
)


class Workspace:
    def __init__(self, root: str, name: str) -> None:
        self._root = root
        self._abandoned = 0
        self.folder = os.path.join(root, name)
        self.work = self.path("work")
        self.triton_cache = self.path("cache", "triton_cache_dir")

    def path(self, *parts: str) -> str:
        return os.path.join(self.folder, *parts)

    def environment(self, changes: wire.Env, own: Mapping[str, str]) -> dict[str, str]:
        env = {name: value for name, value in {**os.environ, **changes}.items() if value is not None}
        env.pop("PYTHONOPTIMIZE", None)  # it would switch off the `assert` by which a script shows its bug
        env.update(files.empty_caches(self.path("cache"), env), TMPDIR=self.path("tmp"), PWD=self.work)
        return {**env, **own}

    def fill(self, texts: Mapping[str, str]) -> None:
        for name in ("work", "tmp", "cache"):
            os.makedirs(self.path(name), exist_ok=True)
        for name, text in texts.items():
            path = os.path.join(self.work, name)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(carried.bytes_of(text))
            if text.startswith(("#!", "\x7fELF")):  # The script may run a program that lies beside it.
                os.chmod(path, 0o700)

    def store(self, job: Mapping[str, object]) -> None:
        with open(self.path(turns.JOB), "w") as file:
            file.write(json.dumps(job))

    def forget_case(self) -> None:
        """Remove what the last test of a shared process has left for us. Its files and caches stay."""
        shutil.rmtree(self.path("ir"), ignore_errors=True)
        for name in ("notes", notes.COMPILES, notes.STARTED):
            with contextlib.suppress(OSError):
                os.unlink(self.path(name))
        with contextlib.suppress(OSError):
            os.truncate(self.path("where"), 0)  # the process holds it open

    def empty(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        if os.path.lexists(self.folder):  # the case made something read-only, or a process still writes there
            self._abandoned += 1
            os.rename(self.folder, f"{self.folder}-{self._abandoned}")

    def where(self, script: str) -> str:
        """Return the frames that `faulthandler` left, without ours or pytest's, and with the script's lines quoted."""
        frames = files.text(self.path("where"))
        if not frames:
            return ""
        path = os.path.join(self.work, script)
        source = files.text(path).split("\n")
        spellings = (path, path.encode("ascii", "backslashreplace").decode())  # faulthandler escapes all but ASCII
        lines = []
        for line in frames.splitlines():
            frame = re.match(r'\s+File "(.*)", line (\d+)', line)
            file, number = (frame[1], int(frame[2])) if frame else ("", 0)
            is_ours = file.startswith(self._root) and not file.startswith(self.work) or _OF_PYTEST.search(file)
            if file in spellings and 0 < number <= len(source) and not is_ours:
                lines += [line.replace(file, script), "    " + source[number - 1].strip()]
            elif line and not is_ours and not line.startswith("Extension modules:"):
                lines.append(re.sub(r" 0x[0-9a-f]+", "", line))
        if len(lines) > 2 * _MOST_FRAMES:
            lines[_MOST_FRAMES:-_MOST_FRAMES] = ["  ..."]
        return "\n".join(lines)

    def is_in_stand_in(self) -> bool:
        """Return whether the frames show torch at work on the processor, in place of the device that we present."""
        frames = files.text(self.path("where")).rpartition("(most recent call first)")[2]  # the main thread's
        callers = (name for name in re.findall(r'File "(.*)", line', frames) if not _PLAIN_TORCH.search(name))
        return next(callers, "").startswith(_STAND_IN)

    def ir(self) -> dict[str, str]:
        """Return the IR files that fit the limit, newest first, since the kernel that failed was the last."""
        folder = self.path("ir")
        paths = [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]
        kept, room = {}, _MOST_IR
        for path in sorted(filter(os.path.isfile, paths), key=os.path.getmtime, reverse=True):
            if os.path.getsize(path) <= room:
                room -= os.path.getsize(path)
                kept[os.path.relpath(path, folder)] = files.text(path)
        return kept

    def collect(self, hooks: wire.Hooks) -> str:
        """Return what hooks with a `collect` add to the log of a case that failed."""
        text = ""
        before = os.open(".", os.O_RDONLY)
        for name, settings in hooks.items():
            with contextlib.suppress(OSError, ImportError):
                collect = getattr(wire.module_of(name), "collect", None)
                if collect:
                    os.chdir(self.work)
                    text += collect(settings)
        os.fchdir(before)
        os.close(before)
        return text

    def without_paths(self, text: str) -> str:
        """Shorten paths, so that the same failure has the same text on every machine and in every run."""
        places = {self.work + "/": "", self._root: "<tmp>", os.path.expanduser("~") + "/": "~/"}
        places[self.folder + "/"] = "<tmp>/case/"
        for entry in [*sys.path, *os.environ.get("PYTHONPATH", "").split(":")]:
            if re.fullmatch(r"(site|dist)-packages|python3\.\d+", os.path.basename(entry)):
                places[entry + "/"] = f".../{os.path.basename(entry)}/"
        for place in sorted(places, key=len, reverse=True):
            if len(place) > 2 and place in text:
                text = re.sub(r"(?<![\w.-])" + re.escape(place), places[place], text)
        return text
