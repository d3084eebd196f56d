"""Splits a guest's first process into a watchdog and the agent. Whichever of them survives cleans up.

The watchdog runs no vendor code and holds no lock, so it can always act.
"""

from __future__ import annotations

import os
import resource
import shutil
import signal
import traceback
from typing import Any, NoReturn

from ..common import processes
from . import serve

_ENDINGS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


def main(root: str, env: dict[str, str]) -> NoReturn:
    """Serve with the stack's `env`, and at the end remove `root`, the temporary folder that holds this package."""
    status = 1
    try:
        resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for number in _ENDINGS:
            signal.signal(number, _leave)
        processes.adopt_orphans()
        pid = os.fork()
        if pid:
            status = 1 if os.waitpid(pid, 0)[1] else 0
        else:
            os.setsid()  # a kill of the watchdog's whole group leaves the agent to clean up
            processes.adopt_orphans()
            processes.end_with_parent()
            serve.serve(root, env)
    except SystemExit as leaving:
        status = 1 if leaving.code else 0
    except BaseException:
        traceback.print_exc()
    finally:
        for number in _ENDINGS:
            signal.signal(number, signal.SIG_IGN)
        processes.kill_descendants()
        shutil.rmtree(root, ignore_errors=True)
        os._exit(status)


def _leave(number: int, frame: Any) -> None:
    for ending in _ENDINGS:
        signal.signal(ending, signal.SIG_IGN)
    raise SystemExit(1)
