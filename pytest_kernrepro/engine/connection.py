"""Starts a guest, here or behind a launcher, and carries requests to it.

The launcher only ever runs `sh`. Everything else goes over stdin, so no quoting depends on whether the
launcher joins its arguments (ssh) or not (docker, srun), and no secret shows in a process list.
"""

import contextlib
import functools
import json
import os
import selectors
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from pytest_kernrepro import guest
from pytest_kernrepro.guest import wire
from pytest_kernrepro.guest.common import secrets
from pytest_kernrepro.model import KernreproError, Stack

#: The seconds that the launcher has to reach the stack's Python. It may have to queue for a node.
_CONNECT_TIME = 1800.0
#: The seconds without a heartbeat after which a connection counts as dropped.
_MOST_SILENCE = 90.0
_CLOSE_TIME = 20.0
#: The seconds after which the user is told that the launcher has not got through yet.
_SLOW_START = 15.0
_NOISE_KEPT = 4096
#: These start the variables of the host's pytest. Those of pytest-cov would put every case under a tracer.
HOSTS_OWN = ("PYTEST_", "COV_CORE_", "COVERAGE_PROCESS_")
_GARBLED = "an answer came garbled; the launcher must not allocate a terminal, label lines or start several copies"

# A shell may read ahead on stdin, so the source is sent only after Python has asked for it.
_BOOT = f"""\
import sys
if sys.path[:1] == [""]: del sys.path[0]
if sys.version_info < (3, 8): sys.exit("the stack needs Python 3.8 or later")
import json, os, tempfile
os.write(1, b'\\n{wire.MARK}{{"hello": true}}\\n')
sent = json.loads(sys.stdin.buffer.readline())
root = os.path.realpath(tempfile.mkdtemp(prefix="kernrepro-"))
for name, text in sent["files"].items():
    path = os.path.join(root, "_kernrepro_guest", name)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file: file.write(text.encode())
sys.path.insert(0, root)
from _kernrepro_guest.agent import watchdog
watchdog.main(root, sent["env"])
"""


class ConnectionLost(KernreproError):
    """Says that the guest could not be reached, or has gone."""


@functools.cache
def _guest_files() -> dict[str, str]:
    folder = Path(guest.__file__).parent
    return {str(path.relative_to(folder)): path.read_text("utf-8") for path in folder.rglob("*.py")}


def python_of(stack: Stack) -> str:
    """Return the stack's Python, as a word for its shell."""
    python = stack.python or ("python3" if stack.launcher else sys.executable)
    return "~/" + shlex.quote(python[2:]) if python.startswith("~/") else shlex.quote(python)


def _shell_line(stack: Stack) -> str:
    start = f"exec {python_of(stack)} -c {shlex.quote(_BOOT)}"
    if stack.setup:  # vendors' set-up scripts are written for bash
        failed = '{ echo "its \\`setup\\` failed with status $?" >&2; exit 1; }'
        script = f"{{\n{stack.setup}\n}} </dev/null >&2 || {failed}\n{start}"
        start = f'exec "$(command -v bash || echo sh)" -c {shlex.quote(script)}'
    exports = "".join(f"export {shlex.quote(f'{name}={value}')}; " for name, value in stack.env.items())
    return f"{exports}{start}\n"


class Connection:
    """Talks to one guest. After `ConnectionLost`, or any other exception from `ask`, it is closed."""

    def __init__(self, stack: Stack, progress: Callable[[str], None]) -> None:
        self._stack = stack
        self._progress = progress
        self._unread = bytearray()
        self._noise = self._errors = b""  # what else came on stdout, and what came on stderr
        self._hellos = 0
        self._is_serving = False
        self.closed = False
        try:
            self._process = subprocess.Popen(
                [*stack.launcher, "sh"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                env={name: value for name, value in os.environ.items() if not name.startswith(HOSTS_OWN)},
                start_new_session=True,
            )
        except OSError as error:
            raise ConnectionLost(
                f"cannot run `{error.filename}` ({error.strerror}); check the stack's `launcher`"
            ) from None
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._stdin, self._stdout, self._stderr = self._process.stdin, self._process.stdout, self._process.stderr
        os.set_blocking(self._stdin.fileno(), False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._stdout, selectors.EVENT_READ)
        self._selector.register(self._stderr, selectors.EVENT_READ)
        self._exchange(os.fsencode(_shell_line(stack)), _CONNECT_TIME)
        self._exchange(_line({"files": _guest_files(), "env": dict(stack.env)}), _MOST_SILENCE)
        self._is_serving, self._noise, self._errors = True, b"", b""

    def ask(self, request: wire.Request) -> Any:
        answer = self._exchange(_line(request), _MOST_SILENCE)
        if "error" in answer:
            raise KernreproError(self._redact(answer["error"]))
        return answer["value"]

    def close(self) -> None:
        """End the guest's input, which orders it to kill all that it started, and kill it if it stays."""
        if self.closed:
            return
        self.closed = True
        self._selector.close()
        self._stdin.close()
        for grace, then in ((2.0 if self._hellos else 0.2, signal.SIGTERM), (_CLOSE_TIME, signal.SIGKILL)):
            if self._ended(grace):
                break
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, then)
        self._ended(1.0)
        self._stdout.close()
        self._stderr.close()

    def _ended(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while self._process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.002)
        return self._process.poll() is not None

    def _exchange(self, request: bytes, patience: float) -> wire.Message:
        try:
            unsent = memoryview(request)
            self._selector.register(self._stdin, selectors.EVENT_WRITE)
            moved, warned = time.monotonic(), bool(self._hellos)
            while True:
                message = self._next_message()
                if message is None:
                    before = len(unsent), len(self._unread)
                    unsent = self._pump(unsent)
                    if self._hellos and before != (len(unsent), len(self._unread)):  # a slow link is not a dead one
                        moved = time.monotonic()
                    elif time.monotonic() - moved > patience:
                        raise self._lost(f"nothing was heard for {patience:.0f} s")
                    elif not warned and time.monotonic() - moved > _SLOW_START:
                        printed = self._last_output() or "no output yet"
                        self._progress(f"still waiting for its Python to start ({printed})")
                        warned = True
                elif "hello" in message:
                    self._hellos += 1
                    if self._hellos > 1:  # each would answer every request, and cases would get others' results
                        raise ConnectionLost(
                            "the launcher started several copies; it must start one, as `srun --ntasks=1` does"
                        )
                    return message
                elif "value" in message or "error" in message:
                    return message
                elif "progress" in message:
                    self._progress(message["progress"])
                else:
                    with contextlib.suppress(OSError):
                        os.write(self._stdin.fileno(), b"\n")
        except BaseException:  # also Ctrl-C: the answer that is still to come would be taken for the next one's
            self.close()
            raise

    def _pump(self, unsent: memoryview) -> memoryview:
        """Move what bytes can be moved. Return those of the request that are left."""
        events = self._selector.select(1.0)
        if not events and self._process.poll() is not None:  # something else still holds its output open
            raise self._lost("")
        for key, _ in events:
            if key.fileobj is self._stdin:
                try:
                    unsent = unsent[os.write(key.fd, unsent) :]
                except BrokenPipeError:
                    unsent = unsent[:0]
                if not unsent:
                    self._selector.unregister(self._stdin)
            elif data := os.read(key.fd, 1 << 20):
                if key.fileobj is self._stdout:
                    self._unread += data
                else:
                    self._errors = (self._errors + data)[-_NOISE_KEPT:]
            elif key.fileobj is self._stdout:
                raise self._lost("")
            else:
                self._selector.unregister(self._stderr)
        return unsent

    def _next_message(self) -> wire.Message | None:
        while (end := self._unread.find(b"\n")) >= 0:
            line = bytes(self._unread[:end])
            del self._unread[: end + 1]
            _, mark, text = line.partition(wire.MARK.encode())
            if mark:
                try:
                    return cast(wire.Message, dict(json.loads(text)))
                except ValueError:
                    raise self._lost(_GARBLED) from None
            if line.strip():
                self._noise = (self._noise + line + b"\n")[-_NOISE_KEPT:]
        return None

    def _lost(self, why: str) -> ConnectionLost:
        self._ended(2.0)
        os.set_blocking(self._stderr.fileno(), False)
        with contextlib.suppress(BlockingIOError):
            self._errors += os.read(self._stderr.fileno(), 1 << 20)
        why = why or self._last_output()
        aside = f" ({why})" if why else ""
        if self._is_serving:
            return ConnectionLost(f"the connection to the stack was lost{aside}")
        if self._stack.launcher and not self._hellos and self._process.returncode == 0 and why != _GARBLED:
            return ConnectionLost(f"the launcher ended at once{aside}; it must pass stdin on, as `docker exec -i` does")
        keys = "`launcher`, `setup` and `python`" if self._stack.launcher else "`setup` and `python`"
        return ConnectionLost(f"its Python did not start ({why or 'it was killed'}); check the stack's {keys}")

    def _last_output(self) -> str:
        """Return the last lines of the launcher and `setup`. Stderr goes last, since a banner may follow the error."""
        printed = (self._noise + self._errors).decode("utf-8", "replace")
        lines = [line.strip() for line in printed.splitlines() if line.strip()]
        return self._redact("; ".join(lines[-2:]))[-400:]

    def _redact(self, text: str) -> str:
        return secrets.redact(text, {**os.environ, **self._stack.env})


def _line(message: object) -> bytes:
    return json.dumps(message, default=dict).encode("ascii") + b"\n"
