"""Does numbered tasks in forks of this process, on the cores that are free.

The process forks one *keeper*, which forks the workers, hands out the tasks, and ends all that is below it when it
leaves. A worker that aborts or hangs costs only its task. Neither writes to any file that the process had open.
"""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import math
import os
import posix
import re
import select
import signal
import socket
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from typing import Any, Callable, Iterator

from ... import wire
from ...case import launches, notes
from ...common import files, processes
from . import cores

#: The seconds between two looks for a free core.
_TICK = 0.03

_detached: list[int] = []


@dataclass(frozen=True)
class Plan:
    """Says what a keeper has done. Its functions are called in the forks."""

    folder: str  # for what the forks note and their temporary files
    tasks: Iterator[int]  # is asked for the next only when a worker is ready for it
    work: Callable[[int], object]
    most: int  # workers at a time
    take_core: Callable[[], int | None] = cores.take_free
    ended: Callable[[int, wire.Ending], object] = lambda task, ending: None  # the ending is empty if its worker lives
    timeout: float = math.inf  # for one task


@contextlib.contextmanager
def running(plan: Plan) -> Iterator[None]:
    """Have a keeper work on the plan until the block ends, or this process does."""
    pid, keeper = _fork(lambda owner: _keep(plan, [owner]))
    try:
        yield
    finally:
        with keeper, contextlib.suppress(OSError):  # The script may have waited for any child.
            keeper.shutdown(socket.SHUT_WR)
            os.waitpid(pid, 0)


def start_detached(plan: Plan, lock: int) -> None:
    """Start a keeper that does all of the plan whatever becomes of this process, and holds the lock until then."""
    _detached[:] = filter(_still_runs, _detached)
    pid, keeper = _fork(lambda owner: _keep(plan, []), lock)
    keeper.close()
    _detached.append(pid)


def _still_runs(pid: int) -> bool:
    with contextlib.suppress(ChildProcessError):
        return not os.waitpid(pid, os.WNOHANG)[0]
    return False


def print_into(path: str) -> None:
    """Send all that this worker and its children print to a file."""
    log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
    for descriptor in (1, 2):
        os.dup2(log, descriptor)
    os.close(log)


def _readable(sockets: list[socket.socket], seconds: float) -> set[int]:
    poll = select.poll()
    for each in sockets:
        poll.register(each, select.POLLIN)
    return {descriptor for descriptor, _ in poll.poll(seconds * 1000)}


def _fork(main: Callable[[socket.socket], None], *kept: int) -> tuple[int, socket.socket]:
    """Call `main` in a fork that never returns, with one end of a socket. Return the fork's id and the other end."""
    ours, theirs = socket.socketpair()
    # `catch_warnings` would make Python forget which of the script's warnings it has already shown.
    filters: Any = warnings.filters
    about_forks = ("ignore", re.compile(".*fork"), Warning, None, 0)
    filters.insert(0, about_forks)
    try:
        pid = os.fork()
    finally:
        filters.remove(about_forks)
    if pid:
        theirs.close()
        return pid, ours
    try:
        _let_go_of_files(theirs.fileno(), *kept)
        main(theirs)
    finally:
        posix._exit(0)


def _let_go_of_files(*kept: int) -> None:
    """Point inherited descriptors at nothing. If they were closed, Python's file objects would reach new files."""
    inherited = [int(name) for name in files.names_in("/dev/fd")]
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(inherited) - {*kept, nothing}:
        os.dup2(nothing, descriptor, inheritable=descriptor <= 2)


def _leave_the_script(folder: str) -> None:
    """Undo what would let this fork act, or be taken, for the script's own process."""
    gc.freeze()
    faulthandler.disable()
    for number in signal.valid_signals():
        if number == signal.SIGCHLD or callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    notes.open_in(folder)
    launches.unsubscribe_all(launches.RECORD)
    os.environ["TMPDIR"] = tempfile.tempdir = folder
    sys.stdout = sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    warnings.showwarning = lambda message, *args, **kwargs: print(message)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)  # A fork has lost the threads of its parent's pool.


class _Worker:
    """Holds the keeper's view of one worker, and the core that it runs on."""

    def __init__(self, plan: Plan, core: int, task: int) -> None:
        self._plan, self._core = plan, core
        self._pid, self.socket = _fork(self._serve)
        self.begin(task)

    def _serve(self, keeper: socket.socket) -> None:
        for line in keeper.makefile():
            self._plan.work(int(line))
            keeper.sendall(b"!")

    def begin(self, task: int) -> None:
        self.task, self.deadline = task, time.monotonic() + self._plan.timeout
        with contextlib.suppress(OSError):  # `has_finished` will find that it died.
            self.socket.sendall(b"%d\n" % task)

    def has_finished(self) -> bool:
        """Return whether the worker, whose socket is readable, has done its task rather than died."""
        with contextlib.suppress(OSError):
            return bool(self.socket.recv(1))
        return False

    def end(self) -> wire.Ending:
        """Kill the worker with the programs that it started, free its core, and return how it ended."""
        for pid in [self._pid, *processes.descendants(self._pid)]:
            processes.send(pid, signal.SIGKILL)
        status = os.waitpid(self._pid, 0)[1]
        self.socket.close()
        os.close(self._core)
        return processes.ending(status)


def _keep(plan: Plan, owners: list[socket.socket]) -> None:
    """Run the keeper, until the tasks are done or an owner closes its socket."""
    _leave_the_script(plan.folder)
    processes.adopt_orphans()
    workers: list[_Worker] = []
    has_tasks = True
    try:
        while has_tasks or workers:
            core = plan.take_core() if has_tasks and len(workers) < plan.most else None
            if core is not None:
                task = next(plan.tasks, None)
                has_tasks = task is not None
                if task is None:
                    os.close(core)
                else:
                    workers.append(_Worker(plan, core, task))
            ready = _readable([*owners, *(worker.socket for worker in workers)], _TICK if core is None else 0)
            if any(owner.fileno() in ready for owner in owners):
                return
            workers = [worker for worker in workers if _goes_on(plan, worker, worker.socket.fileno() in ready)]
    finally:
        processes.kill_descendants()


def _goes_on(plan: Plan, worker: _Worker, has_news: bool) -> bool:
    """Give a worker that has finished its next task, or end it. Return whether it is still at work."""
    if not has_news:
        if time.monotonic() < worker.deadline:
            return True
        worker.end()
        plan.ended(worker.task, {"timed_out": True})
    elif worker.has_finished():
        plan.ended(worker.task, {})
        task = None if cores.free() < 0 else next(plan.tasks, None)
        if task is not None:
            worker.begin(task)
            return True
        worker.end()
    else:
        plan.ended(worker.task, worker.end())
    return False
