"""Runs in a case's own process, and does there what `python script.py` would."""

from __future__ import annotations

import builtins
import faulthandler
import json
import os
import signal
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any, Callable, Sequence

from .. import wire
from ..case import ending, imports, notes, turns

#: Asks a case that hangs for its Python frames. Scripts have no use for a signal this obscure.
WHERE_SIGNAL = getattr(signal, "SIGRTMIN", signal.SIGUSR2 - 7) + 7


class StoredJob(wire.Job):
    new_interpreter: dict[str, str] | None  # its environment; None where the fork itself is the case


def read_job(folder: str) -> StoredJob:
    with open(os.path.join(folder, turns.JOB)) as file:
        job: StoredJob = json.load(file)
    return job


def run(folder: str) -> None:
    """Run the job. The caller lets the interpreter shut down afterwards, so that a crash on the way out is seen too."""
    job = read_job(folder)
    open_reports(folder)
    if not job["starts_clock"]:
        _start_clock_after(job["preload"])
    if job["probe"]:
        name, args, kwargs = job["probe"]["name"], job["probe"]["args"], job["probe"]["kwargs"]
        notes.note(value=getattr(wire.module_of(name), name)(*args, **kwargs))
        os._exit(0)
    path = os.path.join(os.getcwd(), job["script"])
    sys.argv = [path, *job["args"]]
    code, compile_script, run_script = _install_hooks(path, job["hooks"])
    if not getattr(sys.flags, "safe_path", False):
        _put_first(os.path.dirname(path))
    main = ModuleType("__main__")
    vars(main).update(__file__=path, __cached__=None, __builtins__=builtins, __annotations__={})
    main.__loader__ = SourceFileLoader("__main__", path)
    sys.modules["__main__"] = main
    if sys.flags.optimize:
        notes.note(asserts_off=True)
    for name in job["hooks"]:  # some hooks must not see the others being set up
        getattr(wire.module_of(name), "before_script", lambda: None)()
    ending.run_as_script(lambda: run_script(lambda: exec(code, vars(main)), compile_script))


def open_reports(folder: str) -> None:
    """Send this process's notes, and its frames at a crash or a hang, to the case's folder."""
    notes.open_in(folder)
    where = os.open(os.path.join(folder, "where"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    faulthandler.enable(where)
    faulthandler.register(WHERE_SIGNAL, where)


def _put_first(folder: str) -> None:
    """Let the script's folder hide modules of the same name, also those that only we have imported so far."""
    sys.path.insert(0, folder)
    for name in os.listdir(folder):
        if name != "os.py":  # every interpreter has this one before it looks at the folder
            sys.modules.pop(os.path.splitext(name)[0] if name.endswith(".py") else name, None)


def _start_clock_after(modules: Sequence[str]) -> None:
    """Start the clock after the leading imports, which a forked case finds done and a new interpreter does not."""
    waiting = [name for name in modules if name not in sys.modules]
    if waiting:
        imports.after(waiting[0], lambda _: _start_clock_after(waiting[1:]))
    else:
        notes.start_clock()


def _install_hooks(path: str, hooks: wire.Hooks) -> tuple[Any, Any, Any]:
    """Install the hooks, and return the script's code with the functions that compile and run it.

    A hook may replace either function, with its own `compile_script` or `run_script`. A failure here is ours.
    """
    compile_script: imports.Compiler = _compile
    run_script = _run
    try:
        for name, settings in hooks.items():
            hook = wire.module_of(name)
            hook.install(settings)
            compile_script = getattr(hook, "compile_script", compile_script)
            run_script = getattr(hook, "run_script", run_script)
        with open(path, encoding="utf-8") as file:
            return compile_script(file.read(), path), compile_script, run_script
    except SyntaxError as error:
        version = ".".join(map(str, sys.version_info[:2]))
        notes.note(fault=f"the script is not valid Python {version}: {error}")
        sys.excepthook(type(error), error.with_traceback(None), None)
        raise SystemExit(1) from None
    except Exception as error:
        notes.note(fault=f"the case could not be set up: {type(error).__name__}: {error}")
        raise


def _compile(source: str, path: str) -> Any:
    return compile(source, path, "exec", dont_inherit=True)


def _run(run: Callable[[], None], compile_script: imports.Compiler) -> None:
    run()
