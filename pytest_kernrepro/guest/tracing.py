"""A hook that notes which of the host's chosen places in a script are reached, and which exceptions pass them.

The host sends `goals`, each a list of sites of which one must be reached, and `handled`, the sites at which the script
might catch a failure. A site is `[file, first line, last line, token]`. With a token, only an instruction that loads
that name or constant counts, which tells apart the two halves of `if ready: build()`.

It also notes `kernel_launched` once the `kernel` that the host names has been launched.

Only functions that hold a site are traced, and tracing stops as soon as there is nothing left to learn.
"""

from __future__ import annotations

import dis
import os
import sys
import threading
from types import CodeType, FrameType
from typing import Any, Callable

from . import launches, notes
from .launches import Launch
from .patch import wrap

_settings: dict[str, Any] = {}


def install(settings: dict[str, Any]) -> None:
    _settings.update(settings, folder=os.getcwd())


def before_script() -> None:
    _Tracer(**_settings).switch_on()


class _Table:
    """Where the sites lie in one function's code."""

    def __init__(self, code: CodeType, sites: list[tuple[int, int, Any, int]], handled: set[int]) -> None:
        starts = {offset: line for offset, line in dis.findlinestarts(code) if line}
        lines = set(starts.values())
        sites = [site for site in sites if not lines.isdisjoint(range(site[0], site[1] + 1))]
        self.handles = not lines.isdisjoint(handled)
        self.goals = {goal for *_, goal in sites}
        self.by_line: dict[int, set[int]] = {}
        self.by_offset: dict[int, set[int]] = {}
        self.lines_with_tokens: set[int] = set()
        for first, last, token, goal in sites:
            for line in range(first, last + 1) if token is None else ():
                self.by_line.setdefault(line, set()).add(goal)
        if with_tokens := [site for site in sites if site[2] is not None]:
            self._find_tokens(code, starts, with_tokens)

    def _find_tokens(self, code: CodeType, starts: dict[int, int], sites: list[tuple[int, int, Any, int]]) -> None:
        line, offsets = 0, []
        for instruction in dis.get_instructions(code):
            line = starts.get(instruction.offset, line)
            offsets.append(instruction.offset)
            if instruction.opname == "EXTENDED_ARG":  # the event may come here, and not at the instruction itself
                continue
            loaded = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
            for first, last, token, goal in sites:
                if first <= line <= last and "LOAD" in instruction.opname and token in loaded:
                    self.lines_with_tokens.add(line)
                    for offset in offsets:
                        self.by_offset.setdefault(offset, set()).add(goal)
            offsets = []


class _Tracer:
    def __init__(self, folder: str, goals: list[list[Any]], handled: list[Any], kernel: str, events: int) -> None:
        self._sites: dict[str, list[tuple[int, int, Any, int]]] = {}
        self._handled: dict[str, set[int]] = {}
        for goal, sites in enumerate(goals):
            for name, first, last, token in sites:
                self._sites.setdefault(os.path.join(folder, name), []).append((first, last, token, goal))
        for name, first, last, _ in handled:
            self._handled.setdefault(os.path.join(folder, name), set()).update(range(first, last + 1))
        self._folder, self._files = folder, {*self._sites, *self._handled}
        self._pending = set(range(len(goals)))
        self._kernel = kernel
        self._events_left = events
        self._tables: dict[tuple[str, CodeType], _Table] = {}
        self._settrace = sys.settrace
        self._other: Any = sys.gettrace()  # another hook's function, which goes on getting its events
        self._is_on = False

    def switch_on(self) -> None:
        self._is_on = True
        launches.subscribe(launches.RECORD, self._pause_during)
        wrap(sys, "settrace", self._notice_replacement)
        sys._getframe().f_trace_opcodes = True  # Python 3.12 gives such events only if a frame has asked beforehand
        threading.settrace(self._on_call)
        self._settrace(self._on_call)

    def _switch_off(self) -> None:
        self._is_on = False
        threading.settrace(None)
        self._settrace(self._other)

    def _notice_replacement(self, settrace: Any, function: Any) -> None:
        """A debugger or a tool for coverage takes our place. One that only pauses tracing will put it back."""
        if self._is_on and function not in (None, self._on_call):
            notes.note(**{notes.TRACING_STOPPED: True})
        settrace(function)

    def _pause_during(self, launch: Launch, carry_on: Callable[[], Any]) -> Any:
        """Tracing would slow Triton's compiler and interpreter down."""
        if launch.name == self._kernel:
            self._kernel = ""
            notes.note(kernel_launched=True)
        function = sys.gettrace()
        self._settrace(None)
        try:
            return carry_on()
        finally:
            self._settrace(function)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        other = self._other and self._other(frame, event, argument)
        if frame.f_code.co_filename not in self._files or not self._is_on:
            return other
        table = self._table(frame.f_code)
        has_sites = not table.goals.isdisjoint(self._pending)
        if not (has_sites or table.handles):
            return other
        frame.f_trace_lines = has_sites or bool(other)

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            if other and event != "opcode":
                other(frame, event, argument)
            if self._is_on:
                self._on_event(table, frame, event, argument)
            if event == "line" and not other and table.goals.isdisjoint(self._pending):
                frame.f_trace_lines = frame.f_trace_opcodes = False
            return on_event

        frame.f_trace = on_event
        frame.f_trace_opcodes = frame.f_lineno in table.lines_with_tokens  # a generator goes on in mid-line
        return on_event

    def _table(self, code: CodeType) -> _Table:
        key = (code.co_filename, code)
        if key not in self._tables:
            self._tables[key] = _Table(code, self._sites.get(key[0], []), self._handled.get(key[0], set()))
        return self._tables[key]

    def _on_event(self, table: _Table, frame: FrameType, event: str, argument: Any) -> None:
        if event == "line":
            frame.f_trace_opcodes = frame.f_lineno in table.lines_with_tokens
            self._reach(table.by_line.get(frame.f_lineno))
        elif event == "opcode":
            self._reach(table.by_offset.get(frame.f_lasti))
        elif event == "exception" and frame.f_lineno in self._handled.get(frame.f_code.co_filename, ()):
            from . import lost

            name = os.path.relpath(frame.f_code.co_filename, self._folder)
            lost.caught(argument[1], argument[2], name, frame.f_lineno)
        self._events_left -= 1
        if self._events_left <= 0:
            notes.note(**{notes.TRACING_STOPPED: True})
            self._switch_off()

    def _reach(self, goals: set[int] | None) -> None:
        if goals and (new := goals & self._pending):
            self._pending -= new
            notes.note(**{f"{notes.REACHED}{goal}": True for goal in new})
            if not (self._pending or self._handled):
                self._switch_off()
