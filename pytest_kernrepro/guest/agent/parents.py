"""Starts warm parents, chooses one for each case, and talks to it."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from typing import Sequence, Tuple

from ..case import checkpoint
from ..common import output, processes
from ..common.channel import Channel, RequestError
from ..forkserver import children
from .driver_holder import DriverHolder

#: The seconds that a script's leading imports may take, on top of its timeout.
IMPORT_TIME = 120.0
PARENT_KILLED = "the case's parent process was killed from outside"
_MOST_PARENTS = 6
#: One is for a test file's lone runs, and one for its shared processes.
_MOST_AT_CHECKPOINT = 2

# The entry of every parent and new interpreter. It leaves no trace of us on `sys.path`.
_START = """\
import sys
if not getattr(sys.flags, "safe_path", False):
    del sys.path[0]
sys.path.insert(0, {root!r})
import {package}
del sys.path[0]
from {package}.forkserver import warm
warm.main(sys.argv[1:])
"""

_Key = Tuple[Tuple[str, ...], Tuple[Tuple[str, str], ...]]


class Parent:
    """Talks to one warm parent. That answers imports with `ready`, and a fork with a pid and then a wait status."""

    def __init__(self, start: str, folder: str, env: dict[str, str], *mode: str) -> None:
        self._control, theirs = socket.socketpair()
        self._unread, self._folder = b"", folder
        self.modules: list[str] = []
        with theirs:
            self._printed = tempfile.TemporaryFile(dir=os.path.dirname(start))  # noqa: SIM115
            self.process = subprocess.Popen(
                [sys.executable, "-u", start, folder, str(theirs.fileno()), *mode],
                env=env,
                cwd=os.path.join(folder, "work"),
                stdout=self._printed,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def printed(self) -> bytes:
        """Return what the imports printed, which belongs in the log of every case."""
        return os.pread(self._printed.fileno(), output.KEPT, 0)

    def load(self, channel: Channel, modules: Sequence[str]) -> str | None:
        """Have it import more modules, and return its answer as `read_line` does."""
        self.modules += modules
        with contextlib.suppress(ConnectionError):
            self._control.sendall(" ".join([*modules, "\n"]).encode())
        return self.read_line(channel, IMPORT_TIME)

    def fork(self, output: int) -> None:
        children.send_descriptor(self._control, output)

    def read_line(self, channel: Channel, timeout: float, also: list[int] | None = None) -> str | None:
        """Return its next line, "" if it has died, or None if the time is up or one of `also` is readable first."""
        deadline = time.monotonic() + timeout
        while b"\n" not in self._unread:
            ready = channel.wait([self._control.fileno(), *(also or [])], deadline - time.monotonic())
            if self._control.fileno() in ready:
                data = b""
                with contextlib.suppress(ConnectionError):
                    data = self._control.recv(256)
                if not data:
                    return ""
                self._unread += data
            elif ready or time.monotonic() >= deadline:
                return None
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode()

    def stop(self) -> None:
        if self.process.poll() is None:
            processes.send(-self.process.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(processes.KILL_WAIT)
        self._control.close()
        self._printed.close()
        shutil.rmtree(checkpoint.kept_folder(self._folder, self.process.pid), ignore_errors=True)


class Parents:
    """Keeps a parent for each recent combination of leading imports and environment."""

    def __init__(self, channel: Channel, root: str, folder: str, family: list[Parents]) -> None:
        self._channel = channel
        self._family = family  # one for each of the agent's case folders
        family.append(self)
        self.driver: DriverHolder = family[0].driver if family[1:] else DriverHolder()
        self._folder = folder
        self._start = os.path.join(root, "start.py")
        self._warm: dict[_Key, Parent] = {}  # the least recently used first
        self._unsafe: set[_Key] = set()  # those whose imports leave a process that cannot be forked
        self._asked_once: set[_Key] = set()
        self._at_checkpoint: dict[_Key, Parent] = {}  # the oldest first
        with open(self._start, "w", encoding="utf-8") as file:
            file.write(_START.format(root=root, package=__name__.partition(".")[0]))

    def pids(self) -> list[int]:
        """Return the ids of the agent's parents, below which a shared process may live, and of the driver's holder."""
        kinds = (kind for parents in self._family for kind in (parents._warm, parents._at_checkpoint))
        return [parent.process.pid for kind in kinds for parent in kind.values()] + self.driver.pids()

    def warm(
        self, modules: Sequence[str], deferred: Sequence[str], env: dict[str, str], one_off: bool
    ) -> Parent | None:
        """Return a parent that has imported `modules` under `env`, or None if the case needs a new interpreter.

        It has imported `deferred` too, if it safely could. An environment that may be a `one_off` gets a
        parent only when it comes a second time.
        """
        variables = tuple(sorted(env.items()))
        plain, key = (tuple(modules), variables), ((*modules, *deferred), variables)
        if plain in self._unsafe or (one_off and plain not in self._asked_once):
            self._asked_once.add(plain)
            return None
        if key in self._unsafe:
            return self.warm(modules, [], env, one_off)
        parent = self._warm.pop(key, None)
        if parent is None:
            parent = self._warm.pop(plain, None) or self._with_imports(modules, env)
            if parent is None or (deferred and self._loaded(parent, deferred) is None):
                self._unsafe.add(key if parent else plain)
                return self.warm(modules, [], env, one_off)
        self._warm[key] = parent
        if len(self._warm) > _MOST_PARENTS:
            self.discard(next(iter(self._warm.values())))
        return parent

    def at_checkpoint(self, likeness: str, env: dict[str, str]) -> Parent | None:
        """Return a parent that has run the stored job up to its checkpoint, if jobs like it come more than once."""
        key = ((likeness,), tuple(sorted(env.items())))
        if key in self._at_checkpoint or key in self._unsafe or key not in self._asked_once:
            self._asked_once.add(key)
            return self._at_checkpoint.get(key)
        if len(self._at_checkpoint) == _MOST_AT_CHECKPOINT:
            self.discard(next(iter(self._at_checkpoint.values())))
        parent = Parent(self._start, self._folder, env, "checkpoint")
        if parent.load(self._channel, []) == "ready":
            self._at_checkpoint[key] = parent
            return parent
        parent.stop()
        processes.kill_descendants(spare=self.pids())
        self._unsafe.add(key)
        return None

    def holding(self, modules: Sequence[str], env: dict[str, str]) -> Parent | None:
        """Return any parent that is warm already, and has imported at least `modules` under `env`."""
        variables = tuple(sorted(env.items()))
        fitting = (one for key, one in self._warm.items() if key[1] == variables and set(modules) <= set(key[0]))
        return next(fitting, None)

    def bare(self, env: dict[str, str]) -> Parent:
        """Return a parent that has imported nothing, to start new interpreters from."""
        idle = [parent for parent in self._warm.values() if not parent.modules]
        parent = idle[0] if idle else self.warm([], [], env, False)
        assert parent is not None  # with no modules, `_loaded` raises instead
        return parent

    def discard(self, parent: Parent) -> None:
        self._warm = {key: other for key, other in self._warm.items() if other is not parent}
        self._at_checkpoint = {key: other for key, other in self._at_checkpoint.items() if other is not parent}
        parent.stop()

    def _with_imports(self, modules: Sequence[str], env: dict[str, str]) -> Parent | None:
        """Start a parent, unless one has done the first of the imports and need only go on, as the probe's may."""
        for done in range(len(modules) - 1, 0, -1):
            parent = self._warm.pop((tuple(modules[:done]), tuple(sorted(env.items()))), None)
            if parent:
                return self._loaded(parent, modules[done:])
        return self._loaded(Parent(self._start, self._folder, env), modules)

    def _loaded(self, parent: Parent, modules: Sequence[str]) -> Parent | None:
        answer = parent.load(self._channel, modules)
        if answer == "ready":
            return parent
        if answer == "":
            with contextlib.suppress(subprocess.TimeoutExpired):
                parent.process.wait(processes.KILL_WAIT)
        killed = parent.process.poll() == -signal.SIGKILL
        printed = parent.printed().decode("utf-8", "backslashreplace").strip()[-500:]
        parent.stop()
        processes.kill_descendants(spare=self.pids())
        if killed:
            raise RequestError(PARENT_KILLED)
        if not modules:
            raise RequestError(f"the stack's Python did not start: {printed}")
        return None
