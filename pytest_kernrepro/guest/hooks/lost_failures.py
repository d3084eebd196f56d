"""Notes the failures which a script's exit status does not tell of.

They are exceptions that the script caught, or that ended a thread, a future or an exit handler, and children that
failed or had not finished. The host decides which of them cast doubt on a clean exit. What a library does with its own
threads and children is left out, since it may well expect them to fail.
"""

from __future__ import annotations

import atexit
import itertools
import os
import signal
import sys
import sysconfig
import threading
from types import FrameType
from typing import Any, Callable

from .. import FOLDER, wire
from ..case import imports, notes
from ..case.patch import wrap

_MOST_NOTES = 200

_numbers = itertools.count()
_noted: set[str] = set()
_script_folder = ""
#: Each child that the script started: its parent's process id, whether it is Python, and a way to get its status.
_children: list[tuple[int, bool, Callable[[], int | None]]] = []
_threads: list[threading.Thread] = []


def install(settings: wire.NoSettings) -> None:
    global _script_folder
    _script_folder = os.path.join(os.getcwd(), "")
    wrap(threading, "excepthook", _thread_failed)
    wrap(threading.Thread, "start", _start_thread)
    wrap(sys, "unraisablehook", _on_unraisable)
    wrap(atexit, "register", _register)
    wrap(os, "system", _system)
    wrap(os, "_exit", _exit_at_once)
    imports.after("subprocess", lambda module: wrap(module.Popen, "__init__", _open_process))
    imports.after("multiprocessing.process", lambda module: wrap(module.BaseProcess, "start", _start_process))
    imports.after("multiprocessing.pool", _watch_pools)
    imports.after("concurrent.futures.thread", lambda module: wrap(module.ThreadPoolExecutor, "submit", _submit))
    imports.after("concurrent.futures.process", lambda module: wrap(module.ProcessPoolExecutor, "submit", _submit))
    imports.after("asyncio.base_events", lambda module: wrap(module.BaseEventLoop, "create_task", _submit))
    atexit.register(_note_children_and_threads)  # the first to be registered runs last


def caught(error: BaseException, entry: Any, file: str, line: int) -> None:
    """Note an exception that reached a place where the script may catch it."""
    while entry and entry.tb_next:
        entry = entry.tb_next
    is_own = bool(entry) and entry.tb_frame.f_code.co_filename.startswith(_script_folder)
    if not isinstance(error, (StopIteration, StopAsyncIteration, GeneratorExit)):
        _note_exception(error, {"how": "caught", "file": file, "line": line, "is_own": is_own})


def _note_exception(error: BaseException | None, lost: wire.LostFailure) -> None:
    if isinstance(error, SystemExit):
        if error.code:
            _note({**lost, **notes.described(error), "exit": error.code if isinstance(error.code, int) else 1})
    elif error is not None:
        _note({**lost, **notes.described(error)})


def _note(lost: wire.LostFailure) -> None:
    if repr(lost) not in _noted and len(_noted) < _MOST_NOTES:
        _noted.add(repr(lost))
        notes.note(lost={f"{os.getpid()}.{next(_numbers)}": lost})


def _is_standard(name: str) -> bool:
    in_library = name.startswith(sysconfig.get_path("stdlib")) and "-packages" not in name
    return in_library or name.startswith(("<frozen ", FOLDER))


def _is_from_script(frame: FrameType | None) -> bool:
    """Return whether the innermost frame that is neither ours nor the standard library's belongs to the script."""
    while frame is not None and _is_standard(frame.f_code.co_filename):
        frame = frame.f_back
    return frame is not None and frame.f_code.co_filename.startswith(_script_folder)


def _start_thread(start: Any, thread: threading.Thread) -> Any:
    if _is_from_script(sys._getframe()):
        _threads.append(thread)
    return start(thread)


def _thread_failed(hook: Any, failure: Any) -> Any:
    if failure.thread in _threads:
        _note_exception(failure.exc_value, {"how": "thread"})
    return hook(failure)


def _on_unraisable(hook: Any, failure: Any) -> Any:
    entry = failure.exc_traceback
    if entry and entry.tb_frame.f_code.co_filename.startswith(_script_folder):
        _note_exception(failure.exc_value, {"how": "exit"})
    return hook(failure)


def _register(register: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if sys._getframe(2).f_code.co_filename.startswith(_script_folder):
        register(_Handler(function), *args, **kwargs)
        return function
    return register(function, *args, **kwargs)


class _Handler:
    """Runs one of the script's exit handlers. It equals its function, so that `atexit.unregister` still finds it."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __eq__(self, other: object) -> bool:
        return bool(self._function == other)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._function(*args, **kwargs)
        except BaseException as error:
            _note_exception(error, {"how": "exit"})
            raise


def _submit(submit: Any, /, *args: Any, **kwargs: Any) -> Any:
    future = submit(*args, **kwargs)
    if _is_from_script(sys._getframe()):
        future.add_done_callback(_future_done)
    return future


def _future_done(future: Any) -> None:
    # Asking for the exception would keep asyncio from printing one that nobody asked for.
    _note_exception(getattr(future, "_exception", None), {"how": "future"})


def _watch_pools(pool: Any) -> None:
    def set_result(original: Any, result: Any, index: Any, outcome: Any) -> Any:
        if not outcome[0]:
            _note_exception(outcome[1], {"how": "future"})
        return original(result, index, outcome)

    for kind in (pool.ApplyResult, pool.MapResult, pool.IMapIterator, pool.IMapUnorderedIterator):
        wrap(kind, "_set", set_result, optional=True)


def _open_process(initialise: Any, process: Any, /, *args: Any, **kwargs: Any) -> None:
    initialise(process, *args, **kwargs)
    if _is_from_script(sys._getframe()):
        _children.append((os.getpid(), "python" in str(process.args), process.poll))


def _start_process(start: Any, process: Any) -> None:
    start(process)
    if _is_from_script(sys._getframe()):
        _children.append((os.getpid(), True, process._popen.poll))


def _system(system: Any, command: Any) -> Any:
    status = system(command)
    if _is_from_script(sys._getframe()):
        code = os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)
        _children.append((os.getpid(), "python" in str(command), lambda: code))
    return status


def _exit_at_once(exit_: Any, status: Any) -> None:
    _note_children_and_threads()
    exit_(status)


def _note_children_and_threads() -> None:
    """Note the children that failed, and the work that is still going on."""
    for parent, is_python, poll in _children:
        if parent == os.getpid():
            _child_ended(poll(), is_python)
    frames = sys._current_frames()
    for thread in _threads:
        frame = frames.get(thread.ident or 0) if thread is not threading.current_thread() else None
        files = []
        if frame and isinstance(thread, threading.Timer) and not thread.finished.is_set():  # it has yet to fire
            module = sys.modules.get(getattr(thread.function, "__module__", ""))
            files.append(getattr(module, "__file__", None) or FOLDER)
        while frame is not None:
            files.append(frame.f_code.co_filename)
            frame = frame.f_back
        if not all(_is_standard(file) or file.startswith(_script_folder) for file in files):
            _note({"how": "thread", "timed_out": True})


def _child_ended(status: int | None, is_python: bool) -> None:
    lost: wire.LostFailure = {"how": "python child" if is_python else "child"}
    if status is None:
        _note({**lost, "timed_out": True})
    elif status:
        number = status - 128 if status > 128 else -status  # a shell adds 128 to the signal that ended its command
        names = {each.value: each.name for each in signal.Signals}
        _note({**lost, "signal": names[number]} if number in names else {**lost, "exit": status})
