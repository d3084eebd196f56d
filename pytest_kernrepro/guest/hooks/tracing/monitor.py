"""Watches the sites with `sys.monitoring`, which reports each instruction once and then lets it run at full speed."""

from __future__ import annotations

import sys
from types import CodeType
from typing import Any

from ...case import notes
from .sites import Sites

#: The tool numbers that Python has not set aside for debuggers, coverage, profilers and optimisers.
_FREE_TOOLS = (4, 3)


class Monitor:
    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._monitoring: Any = vars(sys)["monitoring"]
        self._tool = next((tool for tool in _FREE_TOOLS if self._monitoring.get_tool(tool) is None), 0)

    def switch_on(self) -> None:
        if not self._tool:
            notes.note(tracing_stopped=True)
            return
        monitoring, events = self._monitoring, self._monitoring.events
        monitoring.use_tool_id(self._tool, "kernrepro")
        monitoring.register_callback(self._tool, events.PY_START, self._on_start)
        monitoring.register_callback(self._tool, events.INSTRUCTION, self._on_instruction)
        monitoring.register_callback(self._tool, events.RAISE, self._on_exception)
        monitoring.set_events(self._tool, events.PY_START | (events.RAISE if self._sites.handled else 0))

    def _on_start(self, code: CodeType, offset: int) -> Any:
        sites = self._sites
        if code.co_filename in sites.files and not sites.table(code).goals.isdisjoint(sites.pending):
            self._monitoring.set_local_events(self._tool, code, self._monitoring.events.INSTRUCTION)
        return self._monitoring.DISABLE

    def _on_instruction(self, code: CodeType, offset: int) -> Any:
        if self._sites.pending:
            table = self._sites.table(code)
            self._sites.reach(table.by_offset.get(offset))
            self._sites.reach(table.by_line.get(_line_at(code, offset)) if table.by_line else None)
        return self._monitoring.DISABLE

    def _on_exception(self, code: CodeType, offset: int, error: BaseException) -> None:
        if code.co_filename in self._sites.handled:
            self._sites.on_exception(error, error.__traceback__, code.co_filename, _line_at(code, offset))


def _line_at(code: CodeType, offset: int) -> int:
    """Return the line of an instruction, or 0 for one that the compiler added."""
    return next((line or 0 for start, end, line in code.co_lines() if start <= offset < end), 0)
