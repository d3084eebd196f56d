"""Ends a case's code as Python would end a script, and notes how it ended."""

from __future__ import annotations

import os
import sys
from typing import Callable

from .. import FOLDER, wire
from . import notes

#: Each returns why one of our limits is to blame for the exception that ends the case, or "".
excuses: list[Callable[[BaseException], str]] = []


def run_as_script(code: Callable[[], object]) -> None:
    """Call `code`. An exception that it raises is printed and noted, and becomes `SystemExit(1)`."""
    try:
        code()
    except KeyboardInterrupt:
        raise
    except SystemExit as ending:
        if ending.code:
            _note_exit(ending)
        raise
    except BaseException as error:
        if os.getpid() == notes.pid:
            notes.note(**notes.described(error))
            for why in filter(None, [excuse(error) for excuse in excuses]):
                notes.note(fault=why)
        else:
            lost: wire.LostFailure = {"how": "python child"}
            notes.note(lost={"child": {**lost, **notes.described(error)}})
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename.startswith(FOLDER):
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        raise SystemExit(1) from None


def status_of(ending: SystemExit) -> int:
    return ending.code if isinstance(ending.code, int) else int(ending.code is not None)


def _note_exit(ending: SystemExit) -> None:
    """Note the status that the script asked for, which an exit handler can still lose, and the calls that led to it."""
    calls, entry = [], ending.__traceback__
    while entry is not None:
        name = entry.tb_frame.f_code.co_filename
        if not name.startswith(FOLDER):
            calls.append(f"{name}:{entry.tb_lineno}")
        entry = entry.tb_next
    notes.note(exit_calls=calls, lost={"status": {"how": "status", "exit": status_of(ending)}})
