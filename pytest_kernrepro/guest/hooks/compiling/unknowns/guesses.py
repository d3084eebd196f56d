"""Keeps track of what made-up values have decided, in the script and in libraries.

It notes `guess` while one of them may have kept a launch from happening, which rules out `fixed`. It also tells whether
an exception follows from one, and so is not the build's.
"""

from __future__ import annotations

import ast
import os
import sys
from types import CodeType, FrameType
from typing import Any, Iterator

from ....case import notes
from . import branches, flow
from .flow import Flow
from .may_launch import is_framework, launches_in, run_at_once

#: The files that went through our rewriting: the script, the modules beside it, and tests.
script_files: set[str] = set()

_flows: dict[tuple[CodeType, int, object], Flow] = {}
#: The file, line and column of each test in a script that a made-up value has reached.
_watched: set[tuple[str, int, int]] = set()
_branches_seen: set[tuple[str, int, int, bool]] = set()
#: Launches that may have been skipped: where the value was read, and the lines of which one must launch to clear it.
_skipped: dict[tuple[str, int, int], frozenset[int]] = {}
_noted = ""
#: The library functions whose course a made-up value has changed, and the statements that only tested one.
_steered: dict[CodeType, str] = {}
_tests: dict[tuple[str, int], str] = {}
#: Where a library read a made-up value that it then kept, or gave to the script as a plain one.
_escaped: list[str] = []


def forget_test() -> None:
    global _noted
    _noted = ""
    for kept in (_flows, _watched, _branches_seen, _skipped, _steered, _tests, _escaped):
        kept.clear()


def _callers() -> Iterator[FrameType]:
    """Yield the frames of the script and of libraries, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_filename in script_files or not is_framework(str(frame.f_globals.get("__name__"))):
            yield frame
        frame = frame.f_back


def _place_name(filename: str, line: int) -> str:
    return f"{os.path.basename(filename)}:{line}"


def value_read(test: tuple[int, int] | None = None) -> None:
    """Record that Python code has used a made-up value, which may be the `test` at some line and column."""
    reader = ""
    for frame in _callers():
        filename, key = frame.f_code.co_filename, (frame.f_code, frame.f_lineno, test)
        is_script, is_new = filename in script_files, key not in _flows
        if is_new:
            _flows[key] = Flow(frame, is_script, test)
        found = _flows[key]
        if not is_script:
            reader = reader or _place_name(filename, frame.f_lineno)
            _read_in_library(frame, found, reader)
        elif reader:
            _escaped[:] = _escaped or [reader]
        if is_new or not is_script:
            _record(filename, frame.f_lineno, found)
        if not found.returns:
            return
        test = None


def _read_in_library(frame: FrameType, found: Flow, reader: str) -> None:
    statement = found.statement
    for line in range(statement.lineno, (statement.end_lineno or 0) + 1) if statement else ():
        _tests[frame.f_code.co_filename, line] = reader
    if found.goes_anywhere:
        _steered[frame.f_code] = reader
    if found.is_stored:
        _escaped[:] = _escaped or [reader]


def _record(filename: str, line: int, found: Flow) -> None:
    _watched.update((filename, *test) for test in found.watched)
    if found.chooses:
        _skipped[filename, line, found.chooses] = frozenset()
    for calls in found.groups:
        lines = (each for call in calls for each in range(call.lineno, (call.end_lineno or 0) + 1))
        _skipped[filename, line, calls[0].lineno] = frozenset(lines)
    _note_first_skipped_launch()


def branch_taken(outcome: bool, is_made_up: bool, line: int, column: int) -> None:
    """Record the outcome of a script's test. If a made-up value gave it, look for launches on the other way."""
    if not (is_made_up or _watched):
        return
    if is_made_up:
        value_read((line, column))
    frame = next(_callers())
    place = (frame.f_code.co_filename, line, column)
    if (is_made_up or place in _watched) and (*place, outcome) not in _branches_seen:
        _branches_seen.add((*place, outcome))
        calls = _launches_passed_over(frame, line, column, outcome)
        if calls:
            _skipped[place[0], line, calls[0].lineno] = frozenset()
            _note_first_skipped_launch()


def _launches_passed_over(frame: FrameType, line: int, column: int, outcome: bool) -> list[ast.Call]:
    scope, statement = flow.locate(frame.f_code.co_filename, line)
    tested = (node for node in run_at_once([statement] if statement else ()) if isinstance(node, (ast.If, ast.IfExp)))
    node = next((each for each in tested if (each.test.lineno, each.test.col_offset) == (line, column)), None)
    if node is None:
        return []
    names = {**frame.f_globals, **frame.f_locals}
    taken, other = (node.body, node.orelse) if outcome else (node.orelse, node.body)
    if not (isinstance(node, ast.If) and isinstance(taken, list) and isinstance(other, list)):
        chosen = [call for call in launches_in([statement], names) if node in ast.walk(call)]  # type: ignore[list-item]
        return chosen or launches_in([other], names)  # type: ignore[list-item]
    calls = [] if branches.fails(other[-1:]) else launches_in(other, names)
    if flow.leaves(taken) and not branches.leaves(other):
        calls += launches_in(flow.skipped_by_leaving(scope, node), names)
        if any(branches.exits(each) for each in taken):
            calls += _launches_of_callers()
    return calls


def _launches_of_callers() -> list[ast.Call]:
    """Return what the script's outer frames had yet to launch."""
    calls = []
    for frame in list(_callers())[1:]:
        scope, statement = flow.locate(frame.f_code.co_filename, frame.f_lineno)
        rest = flow.skipped_by_leaving(scope, statement) if statement else []
        calls += launches_in(rest, {**frame.f_globals, **frame.f_locals})
    return calls


def launched() -> None:
    """Record that a launch has begun, so the lines that led to it were not skipped."""
    for frame in _callers() if _skipped else ():
        for key, lines in list(_skipped.items()):
            if key[0] == frame.f_code.co_filename and frame.f_lineno in lines:
                del _skipped[key]
    _note_first_skipped_launch()


def _note_first_skipped_launch() -> None:
    global _noted
    sentence = ""
    for filename, line, launch_line in list(_skipped)[:1]:
        sentence = (
            f"a value that no kernel computed was used at {_place_name(filename, line)}, and may have kept the launch "
            f"at line {launch_line} from happening: run it on a device, or make that launch whatever the values are"
        )
    if sentence != _noted:
        _noted = sentence
        notes.note(guess=sentence)


def cause_of(error: BaseException, is_made_up: Any) -> str:
    """Return where a library used a made-up value from which this exception may follow, or ""."""
    chain: list[BaseException] = [error]
    while chain[-1].__context__ is not None and chain[-1].__context__ not in chain:
        chain.append(chain[-1].__context__)
    for each in chain:
        entry = each.__traceback__
        while entry is not None:
            frame, place = entry.tb_frame, (entry.tb_frame.f_code.co_filename, entry.tb_lineno)
            if found := _steered.get(frame.f_code) or _tests.get(place):
                return found
            is_library = place[0] not in script_files and not is_framework(str(frame.f_globals.get("__name__")))
            if is_library and any(map(is_made_up, list(frame.f_locals.values()))):
                return _place_name(*place)
            entry = entry.tb_next
    return _escaped[0] if _escaped else ""
