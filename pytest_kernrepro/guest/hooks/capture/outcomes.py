"""Records the exceptions that steps raise and what the process does next, so that the host can tell what ended it."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from typing import Any, Mapping

from ...case import notes, records
from ...case.patch import wrap

#: A job's own script may set variables that end so, and they decide which compiler and libraries its Python finds.
_PLACES = ("PATH", "_HOME", "_VISIBLE_DEVICES")

#: A number for each failure that has been recorded. A job may catch the same one in every step.
_numbers: dict[tuple[int, str, str], int] = {}
#: The text of the last failure, until the process begins another step.
_pending: str | None = None


def install() -> None:
    env = {name: value for name, value in os.environ.items() if name.endswith(_PLACES)}
    env["PYTHONPATH"] = ":".join(os.path.abspath(entry) for entry in env.get("PYTHONPATH", "").split(":") if entry)
    records.add({"kind": "start", "python": sys.executable, "env": env})
    atexit.register(_at_exit)


def step_begins() -> None:
    """Count a step. Every launch calls this, so it must stay cheap."""
    global _pending
    records.pulse[0] += 1
    if _pending is not None:
        _pending = None
        records.add({"kind": "went on"})


def raised(error: BaseException, step: Mapping[str, Any]) -> None:
    """Record that a step raised. Where one step lies inside another, only the inner one is recorded."""
    global _pending
    described = notes.described(error)
    if _pending == described["message"]:
        return
    _pending = described["message"]
    if not _numbers:
        wrap(sys, "exit", _exit)
        wrap(sys, "excepthook", _print_uncaught)
    key = (os.getpid(), step["name"], _pending)
    details = {} if key in _numbers else {"step": step, **described}
    number = _numbers.setdefault(key, len(_numbers))
    in_test = "PYTEST_CURRENT_TEST" in os.environ and "_pytest.runner" in sys.modules
    records.add({"kind": "raised", "number": number, "in_test": in_test, "in_worker": _is_worker(), **details})


def failures_so_far() -> int:
    """Return a number for the folder of a step's data. The next step replaces that data, unless this one failed."""
    return len(_numbers)


def does_not_fit(package: str, missing: str) -> None:
    """Record that a package lacks something that we watch it through. The job goes on."""
    release = f"{package} {getattr(sys.modules.get(package), '__version__', '')}".strip()
    records.add({"kind": "misfit", "text": f"{release} has no `{missing}`"})


def _is_worker() -> bool:
    """Return whether this is a thread or a child of multiprocessing, whose uncaught exception is only printed."""
    parent_process = getattr(sys.modules.get("multiprocessing"), "parent_process", lambda: None)
    thread = threading.current_thread()
    is_autograds = type(thread).__name__ == "_DummyThread"  # It hands its exception to the caller of `backward`.
    return parent_process() is not None or not (thread is threading.main_thread() or is_autograds)


def _print_uncaught(excepthook: Any, kind: Any, error: BaseException, traceback: Any) -> None:
    """Record it at once, as the process may be killed or may hang before its exit handlers run."""
    _record_uncaught(error)
    excepthook(kind, error, traceback)


def _exit(exit_: Any, status: Any = None, /) -> Any:
    """Take a failing exit from inside a handler for that exception's doing."""
    if status:
        _record_uncaught(sys.exc_info()[1])
    return exit_(status)


def _at_exit() -> None:
    _record_uncaught(getattr(sys, "last_value", None))
    records.add({"kind": "exit", "time": time.time()})


def _record_uncaught(error: BaseException | None) -> None:
    chain: list[BaseException] = []
    while error is not None and not any(error is each for each in chain):
        chain.append(error)
        error = error.__cause__ or error.__context__
    if chain:
        records.add({"kind": "uncaught", "chain": [notes.described(each) for each in chain]})
