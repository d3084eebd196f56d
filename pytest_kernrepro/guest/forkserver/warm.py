"""Runs a warm parent, which imports the heavy packages once, and then forks a process for each case."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import select
import socket
import sys
import time

from .. import wire
from ..case import checkpoint, notes, turns
from ..common import files, processes
from . import children, script
from .children import PreforkedChild, StartCase

#: The seconds after which a child that was forked ahead gives its memory back.
_PREFORKED_KEPT = 5.0


def main(arguments: list[str]) -> None:
    """Given `FOLDER`, run the case there at once. Given `FOLDER DESCRIPTOR`, serve the agent on that socket.

    Given `FOLDER DESCRIPTOR checkpoint`, run the case up to its checkpoint, and serve from there.
    """
    folder = arguments[0]
    if arguments[1:]:
        control = socket.socket(fileno=int(arguments[1]))
        control.set_inheritable(False)
        if arguments[2:]:
            known = _descriptors()
            checkpoint.expect(lambda: _serve_at_checkpoint(control, folder, known))
        else:
            with control:
                output = _serve(control, folder)
            _take_over(output)
            _start_afresh(folder)
    script.run(folder)


def _serve_at_checkpoint(control: socket.socket, folder: str, known: set[str] | None) -> None:
    """Serve the agent, or exit if that is unsafe. Each child returns with the files and seeds of this moment."""
    import random
    import shutil

    harmless = (os.devnull, os.path.join(folder, "where"))
    opened = (os.path.realpath(f"/proc/self/fd/{name}") for name in (_descriptors() or set()) - (known or set()))
    if known is None or any(path not in harmless and not path.startswith("/proc/") for path in opened):
        os._exit(0)
    if not _get_ready_to_fork():
        os._exit(0)
    kept, place, state = checkpoint.kept_folder(folder, os.getpid()), os.getcwd(), random.getstate()
    sent = shutil.ignore_patterns(turns.JOB, notes.COMPILES, "where", wire.SENT_FOLDER)
    shutil.copytree(folder, kept, symlinks=True, ignore=sent)
    with control:
        output = _serve(control, folder)
    _take_over(output)
    shutil.copytree(kept, folder, symlinks=True, dirs_exist_ok=True)
    os.makedirs(place, exist_ok=True)
    os.chdir(place)
    random.setstate(state)
    script.open_reports(folder)


def _serve(control: socket.socket, folder: str) -> int:
    """Serve the agent. Return only in a child, with the descriptor for its output."""
    try:
        _answer(control, folder)
    except StartCase as start:
        return start.output
    except OSError:  # the agent has gone
        processes.kill_descendants()
    os._exit(0)


def _answer(control: socket.socket, folder: str) -> None:
    """Fork a case for each request with a descriptor, and report its id and end. Any other names modules to import."""
    preforked: PreforkedChild | None = None
    cases = 0
    while True:
        if preforked and not select.select([control], [], [], _PREFORKED_KEPT)[0]:
            preforked.dismiss()
            preforked = None
        request, output = children.receive(control)
        if output is None:
            if preforked:
                preforked.dismiss()
                preforked = None
            if not (request and _warm_up(request.decode().split())):
                return
            control.sendall(b"ready\n")
            continue
        _import_hooks(folder)
        pid = preforked.pid if preforked and preforked.begin(output) else children.fork(output)
        os.close(output)
        control.sendall(b"%d\n" % pid)
        cases += 1
        preforked = PreforkedChild(control) if cases > 1 else None
        control.sendall(b"%d\n" % children.wait(pid, control))


def _import_hooks(folder: str) -> None:
    """Import the job's hooks, so that later cases need not. Importing a hook does not install it."""
    with contextlib.suppress(Exception):  # The case meets the same failure, and reports it.
        for name in script.read_job(folder)["hooks"]:
            wire.module_of(name)


def _warm_up(modules: list[str]) -> bool:
    """Import the modules. Return False if a fork of this process would not be as good as a new one."""
    if not modules:
        return True
    descriptors = _descriptors()
    try:
        for name in modules:
            if name.startswith("."):  # one of our hooks
                wire.module_of(name[1:]).load()
            else:
                importlib.import_module(name)
    except BaseException:
        return False  # the script will meet the same failure by itself
    if any(name in sys.modules for name in os.environ.get(wire.REPLACED_PACKAGES, "").split()):
        return False
    if descriptors is None or _descriptors() != descriptors:
        return False  # an import has opened a device, or a file whose position every case would share
    return _get_ready_to_fork()


def _get_ready_to_fork() -> bool:
    """Return False if the process has mapped a device, or has a child or a thread."""
    mapped = (line for line in files.text("/proc/self/maps").splitlines() if "/dev/zero" not in line)
    if any(" /dev/" in line for line in mapped) or processes.descendants(os.getpid()) or not _fork_loses_no_thread():
        return False
    if "triton" in sys.modules:
        from . import triton_cache

        triton_cache.compute_key()
    # The exit empties each module that is still referred to, and leaves the others to the collector, which skips
    # what is frozen. With all of them referred to, the destructors of their globals still run.
    modules_held: list[object] = list(sys.modules.values())
    modules_held.append(modules_held)
    gc.freeze()  # spares each case the walk over, and so the copying of, the packages' objects
    return True


def _descriptors() -> set[str] | None:
    try:
        return set(os.listdir("/proc/self/fd"))
    except OSError:
        return None


def _fork_loses_no_thread() -> bool:
    """Try a fork. The threads of a BLAS pool do not count, since they stop at a fork and restart on demand."""
    if len(os.listdir("/proc/self/task")) == 1:
        return True
    import warnings

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pid = os.fork()
    if not pid:
        os._exit(0)
    os.waitpid(pid, 0)
    for _ in range(20):  # a thread that has been joined is listed a moment longer
        if len(os.listdir("/proc/self/task")) == 1:
            return True
        time.sleep(0.005)
    return False


def _take_over(output: int) -> None:
    """Make this child a case, with its own process group and output."""
    os.setsid()
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # when memory runs out, the kernel should pick the case and not the run


def _start_afresh(folder: str) -> None:
    os.chdir(os.path.join(folder, "work"))
    env = script.read_job(folder)["new_interpreter"]
    if env is not None:
        os.execve(sys.executable, [sys.executable, "-u", sys.argv[0], folder], env)
    # A new interpreter draws new seeds. Python's own `random` sees to that by itself.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if hasattr(sys.modules.get("torch"), "default_generator"):
        sys.modules["torch"].default_generator.seed()
