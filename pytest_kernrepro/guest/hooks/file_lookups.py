"""Notes the files that a script looks for in its folder and does not find.

The host compares them with the script's real folder, so this side needs no list of the files that stayed there.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import re
import sys
from typing import Any, Callable

from .. import FOLDER, wire
from ..case import notes

_MOST_NOTES = 5000
_STANDARD_LIBRARY = os.path.dirname(os.__file__)

_stat = os.stat


def install(settings: wire.NoSettings) -> None:
    watcher = _Watcher(os.getcwd())
    handlers: dict[str, Callable[..., None]] = {
        "open": watcher.opens,
        "os.mkdir": watcher.makes,
        "os.listdir": watcher.lists,
        "os.scandir": watcher.lists,
        "os.system": watcher.runs,
        "subprocess.Popen": watcher.starts,
        "glob.glob": watcher.globs,
        "pathlib.Path.glob": watcher.searches,
        "pathlib.Path.rglob": watcher.searches_below,
    }
    if sys.version_info >= (3, 10):
        handlers["glob.glob/2"] = handlers.pop("glob.glob")  # This event also tells the root folder.

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in handlers:
            with contextlib.suppress(OSError, TypeError, ValueError):  # The script's own call reports these.
                handlers[event](*arguments)

    sys.addaudithook(audit)
    # Asking whether a file exists raises no audit event. A function from `patch.wrap` would become a method where a
    # class holds it, as the `pathlib` of older Pythons does. A partial does not.
    for name in ("stat", "lstat", "access"):
        original = getattr(os, name)
        watched = functools.update_wrapper(functools.partial(watcher.tests_existence, original), original)
        for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if original in able:
                able.add(watched)
        setattr(os, name, watched)
    accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)  # It is there up to Python 3.10.
    if accessor:
        accessor.stat = staticmethod(os.stat)


class _Watcher:
    def __init__(self, work: str) -> None:
        self._work = work
        self._case = os.path.dirname(work)
        self._noted: set[tuple[str, str]] = set()

    def opens(self, path: Any, mode: Any, flags: int) -> None:
        # A file that is being created needs only its folder.
        self._note_if_missing(os.path.dirname(path) or "." if flags & os.O_CREAT else path)

    def tests_existence(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if args and kwargs.get("dir_fd") is None:
            with contextlib.suppress(OSError, TypeError, ValueError):
                self._note_if_missing(args[0])
        return function(*args, **kwargs)

    def runs(self, *command: Any) -> None:
        for word in re.findall(r"[\w.+/-]+", " ".join(map(os.fsdecode, command))):
            if "." in word:
                self._note_if_missing(word)

    def starts(self, program: Any, words: Any, *_: Any) -> None:
        self.runs(*words)

    def makes(self, path: Any, *_: Any) -> None:
        self._note("made", glob.escape(self._relative(path)))

    def lists(self, path: Any) -> None:
        folder = self._relative("." if path is None else path)
        if folder:
            caller, through = _caller()
            # Imports list the script's folder all the time, and a glob is noted with its pattern.
            is_own = caller.startswith(self._work + "/") or not folder.startswith(".")
            if is_own and not re.search("glob|select|importlib", through):
                self._note("listing", glob.escape(folder))

    def globs(self, pattern: Any, recursive: bool, root: Any = None, *_: Any) -> None:
        self.searches(root or ".", pattern)

    def searches_below(self, root: Any, pattern: Any) -> None:
        self.searches(root, f"**/{pattern}")

    def searches(self, root: Any, pattern: Any) -> None:
        start = os.path.abspath(os.fsdecode(root))
        self._note("glob", self._relative(os.path.join(start, os.fsdecode(pattern))))

    def _note_if_missing(self, path: Any) -> None:
        name = self._relative(path)
        if name:
            try:
                _stat(path)
            except FileNotFoundError:
                self._note("file", glob.escape(name))

    def _relative(self, path: Any) -> str:
        """Return the path from the script's folder, or "" for one that would be the same place without us."""
        full = os.path.abspath(os.fsdecode(path))
        is_near = full.startswith(os.path.dirname(self._case) + "/")
        if not is_near or full.startswith((f"{self._case}/tmp", f"{self._case}/cache", FOLDER)):
            return ""
        return os.path.relpath(full, self._work)

    def _note(self, kind: wire.Lookup, name: str) -> None:
        if name and (kind, name) not in self._noted and len(self._noted) < _MOST_NOTES:
            caller = _caller()[0]
            # Tools look for their settings in any folder. Those are no data of the script's.
            is_settings = os.path.basename(name).startswith(".") and not caller.startswith(self._work + "/")
            if not is_settings and "/_pytest/" not in caller and not caller.startswith(FOLDER):
                self._noted.add((kind, name))
                notes.note(sought=[(kind, name)])


def _caller() -> tuple[str, str]:
    """Return the nearest file on the stack outside the standard library, and the names of the frames on the way."""
    frame: Any = sys._getframe()
    passed: list[str] = []
    while frame:
        file = frame.f_code.co_filename
        if file != __file__:
            if "-packages/" in file or not file.startswith((_STANDARD_LIBRARY, "<")):
                return file, " ".join(passed)
            passed += [file[len(_STANDARD_LIBRARY) :] if file[0] != "<" else file, frame.f_code.co_name]
        frame = frame.f_back
    return "", " ".join(passed)
