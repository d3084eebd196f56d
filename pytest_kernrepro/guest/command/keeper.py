"""Runs as the parent of a user's command, passes signals on to it, and ends whatever it leaves behind.

Each byte on its socket is a signal for the command. The end of the socket means that the host has gone, and is the
order to kill everything. It answers with one line of JSON: the command's return code, or why it could not start.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import select
import signal
import subprocess
import sys
import time

from ..common import processes

#: The signals that reach the command when they are sent to kernrepro.
PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
#: The seconds that leftovers get to end by themselves, and then again after SIGTERM. Some tidy up after the job.
_GRACE = 2.0
#: The seconds within which a signal that we got too counts as sent to the whole group, as Ctrl-C is.
_SAME_SIGNAL = 1.0
_TICK = 0.02

_received: dict[int, float] = {}


def main() -> None:
    control = int(sys.argv[1])
    os.set_inheritable(control, False)
    processes.adopt_orphans()
    for number in PASSED_ON:
        if signal.getsignal(number) != signal.SIG_IGN:  # The command inherits what `nohup` ignores.
            signal.signal(number, lambda caught, frame: _received.update({caught: time.monotonic()}))
    answer: int | str
    try:
        command = _start(sys.argv[2:])
    except OSError as error:
        answer = str(error.strerror)
    else:
        answer = _wait(command.pid, control)
    processes.kill_descendants()
    with contextlib.suppress(OSError):
        os.write(control, json.dumps(answer).encode() + b"\n")
    os._exit(0)


def _start(argv: list[str]) -> subprocess.Popen[bytes]:
    """Start the command. `env` takes the two forms that only a shell would: `NAME=value` first, and no `#!` line."""
    try:
        return subprocess.Popen(argv, close_fds=False)
    except OSError as error:
        if error.errno != errno.ENOEXEC and not is_assignment(argv[0]):
            raise
        return subprocess.Popen(["env", *argv], close_fds=False)


def is_assignment(word: str) -> bool:
    return "=" in word and word.partition("=")[0].isidentifier()


def _wait(pid: int, control: int) -> int:
    """Return the command's return code as `subprocess` gives it, once its leftovers have had their chance to end."""
    while True:
        status = _reap().get(pid)
        if status is not None:
            break
        if select.select([control], [], [], _TICK)[0]:
            asked = os.read(control, 1)
            if not asked or asked[0] == signal.SIGKILL:
                return -signal.SIGKILL
            _pass_on(asked[0], pid)
    if not _all_end():
        for leftover in processes.descendants(os.getpid()):
            processes.send(leftover, signal.SIGTERM)
        _all_end()
    return os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)


def _pass_on(number: int, pid: int) -> None:
    time.sleep(_TICK)  # A signal for the group may reach the host a moment before it reaches us.
    if os.getsid(0) == os.getpid() and number in (signal.SIGINT, signal.SIGQUIT):
        processes.send(-os.getpid(), number)  # We have no terminal, which would have sent it to every process.
    elif time.monotonic() - _received.pop(number, float("-inf")) > _SAME_SIGNAL:
        processes.send(pid, number)


def _reap() -> dict[int, int]:
    """Return the wait status of each child that has ended, adopted ones among them."""
    ended = {}
    with contextlib.suppress(ChildProcessError):
        for pid, status in iter(lambda: os.waitpid(-1, os.WNOHANG), (0, 0)):
            ended[pid] = status
    return ended


def _all_end() -> bool:
    deadline = time.monotonic() + _GRACE
    while processes.descendants(os.getpid()):
        if time.monotonic() > deadline:
            return False
        time.sleep(_TICK)
        _reap()
    return True
