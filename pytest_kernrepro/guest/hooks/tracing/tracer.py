"""Watches the sites with `sys.settrace`, which slows a script down, and so stops after a number of events."""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import Any, Callable

from ...case import launches, notes
from ...case.launches import Launch
from ...case.patch import wrap
from .sites import Sites, Table


class Tracer:
    def __init__(self, sites: Sites, events: int) -> None:
        self._sites = sites
        self._events_left = events
        self._settrace = sys.settrace
        self._other: Any = sys.gettrace()  # another hook's function, which goes on getting its events
        self._is_on = False

    def switch_on(self) -> None:
        self._is_on = True
        launches.subscribe(launches.RECORD, self._pause_during)
        wrap(sys, "settrace", self._notice_replacement)
        threading.settrace(self._on_call)
        self._settrace(self._on_call)

    def _switch_off(self) -> None:
        self._is_on = False
        threading.settrace(None)
        self._settrace(self._other)
        frame: FrameType | None = sys._getframe()
        while frame is not None and self._other is None:
            frame.f_trace = None  # or Python 3.8 and 3.9 would go on giving the frame's last traced line in tracebacks
            frame = frame.f_back

    def _notice_replacement(self, settrace: Any, function: Any) -> None:
        """Note that a debugger or a coverage tool takes our place. One that only pauses tracing will put ours back."""
        if self._is_on and function not in (None, self._on_call):
            notes.note(tracing_stopped=True)
        settrace(function)

    def _pause_during(self, launch: Launch, carry_on: Callable[[], Any]) -> Any:
        """Pause during a launch, since tracing would slow Triton's compiler and interpreter down."""
        function = sys.gettrace()
        self._settrace(None)
        try:
            return carry_on()
        finally:
            self._settrace(function)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        other = self._other and self._other(frame, event, argument)
        if frame.f_code.co_filename not in self._sites.files or not self._is_on:
            return other
        table = self._sites.table(frame.f_code)
        has_sites = not table.goals.isdisjoint(self._sites.pending)
        if not (has_sites or table.handles):
            return other

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            if other and event != "opcode":
                other(frame, event, argument)
            if self._is_on:
                self._on_event(table, frame, event, argument)
            if event == "line" and not other and table.goals.isdisjoint(self._sites.pending):
                frame.f_trace_lines = frame.f_trace_opcodes = False
            return on_event if self._is_on or other else None

        frame.f_trace_lines = has_sites or bool(other)
        frame.f_trace_opcodes = frame.f_lineno in table.lines_with_tokens  # a generator goes on in mid-line
        return on_event

    def _on_event(self, table: Table, frame: FrameType, event: str, argument: Any) -> None:
        sites = self._sites
        if event == "line":
            frame.f_trace_opcodes = frame.f_lineno in table.lines_with_tokens
            sites.reach(table.by_line.get(frame.f_lineno))
        elif event == "opcode":
            sites.reach(table.by_offset.get(frame.f_lasti))
        elif event == "exception":
            sites.on_exception(argument[1], argument[2], frame.f_code.co_filename, frame.f_lineno)
        self._events_left -= 1
        if self._events_left <= 0:
            notes.note(tracing_stopped=True)
        if self._is_on and (self._events_left <= 0 or not (sites.pending or sites.handled)):
            self._switch_off()
