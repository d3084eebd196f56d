"""A warm parent: imports the heavy packages once, then forks a process for each case."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import select
import signal
import socket
import struct
import sys
import time

from . import processes, script

_INT = struct.Struct("i")


def main(arguments: list[str]) -> None:
    """`FOLDER` runs the case there at once. `FOLDER DESCRIPTOR` serves the agent on that socket."""
    if len(arguments) > 1:
        with socket.socket(fileno=int(arguments[1])) as control:
            control.set_inheritable(False)
            output = _serve(control)
        _become_case(output, arguments[0])
    script.run(arguments[0])


def _serve(control: socket.socket) -> int:
    """Returns only in a child, with the descriptor for its output.

    A request that carries a descriptor asks for a fork. Any other names modules to import.
    """
    while True:
        try:
            request, attached, _, _ = control.recvmsg(4096, socket.CMSG_SPACE(_INT.size))
            if attached:
                (output,) = _INT.unpack(attached[0][2])
                if _fork(control, output):
                    return int(output)
            elif request and _warm_up(request.decode().split()):
                control.sendall(b"ready\n")
            else:
                os._exit(0)
        except OSError:
            os._exit(1)


def _warm_up(modules: list[str]) -> bool:
    """Import the modules. False when a fork of this process would not be as good as a new one."""
    if not modules:
        return True
    descriptors = _descriptors()
    try:
        for name in modules:
            importlib.import_module(name)
    except BaseException:
        return False  # the script will meet the same failure by itself
    if descriptors is None or _descriptors() != descriptors or " /dev/" in _shared_maps():
        return False  # an import has opened a device, or a file whose position every case would share
    if processes.descendants(os.getpid()) or not _forks_whole():
        return False
    if "triton" in sys.modules:
        from . import tritoncache

        tritoncache.compute_key()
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


def _shared_maps() -> str:
    return "".join(line for line in processes.read("/proc/self/maps").splitlines() if "/dev/zero" not in line)


def _forks_whole() -> bool:
    """Whether a fork loses no thread. A BLAS pool does not count: it stops at a fork, and restarts on demand."""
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


def _fork(control: socket.socket, output: int) -> bool:
    """True in the child. The parent reports the child's id and then its end, and kills it if the agent goes first."""
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    handler = signal.signal(signal.SIGCHLD, lambda *_: None)
    wakeup = signal.set_wakeup_fd(wake)
    pid = os.fork()
    if pid:
        os.close(output)
        try:
            control.sendall(b"%d\n" % pid)
            control.sendall(b"%d\n" % _wait(pid, control, woken))
        except OSError:
            processes.send(-pid, signal.SIGKILL)
            processes.send(pid, signal.SIGKILL)
            raise
    signal.set_wakeup_fd(wakeup)
    signal.signal(signal.SIGCHLD, handler or signal.SIG_DFL)
    os.close(woken)
    os.close(wake)
    return not pid


def _wait(pid: int, control: socket.socket, woken: int) -> int:
    while True:
        done, status = os.waitpid(pid, os.WNOHANG)
        if done:
            return status
        if control.fileno() in select.select([control.fileno(), woken], [], [])[0]:
            raise ConnectionError("the agent has gone")
        os.read(woken, 64)


def _become_case(output: int, folder: str) -> None:
    os.setsid()
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    os.chdir(os.path.join(folder, "work"))
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # when memory runs out, the kernel should pick the case and not the run
    env = script.read_job(folder)["new_interpreter"]
    if env is not None:
        os.execve(sys.executable, [sys.executable, "-u", sys.argv[0], folder], env)
    # A new interpreter draws new seeds. Python's own `random` sees to that by itself.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if hasattr(sys.modules.get("torch"), "default_generator"):
        sys.modules["torch"].default_generator.seed()
