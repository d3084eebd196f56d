"""Finds the host's sites in compiled code, and tracks which of its goals are still to be reached."""

from __future__ import annotations

import dis
import os
from types import CodeType
from typing import Any, Callable

from ... import wire
from ...case import notes
from ...case.launches import Launch


class Table:
    """Holds the goals that each line and each instruction of one function's code reaches."""

    def __init__(self, code: CodeType, sites: list[tuple[int, int, Any, int]], handled: set[int]) -> None:
        self._code = code
        self._starts = {offset: line for offset, line in dis.findlinestarts(code) if line}
        lines = set(self._starts.values())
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
            self._find_tokens(with_tokens)

    def _find_tokens(self, sites: list[tuple[int, int, Any, int]]) -> None:
        line, offsets = 0, []
        for instruction in dis.get_instructions(self._code):
            line = self._starts.get(instruction.offset, line)
            offsets.append(instruction.offset)
            if instruction.opname == "EXTENDED_ARG":  # the event may come here, and not at the instruction itself
                continue
            loads = "LOAD" in instruction.opname or instruction.opname == "RETURN_CONST"
            loaded = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
            for first, last, token, goal in sites if loads else ():
                if first <= line <= last and token in loaded:
                    self.lines_with_tokens.add(line)
                    for offset in offsets:
                        self.by_offset.setdefault(offset, set()).add(goal)
            offsets = []


class Sites:
    def __init__(self, folder: str, settings: wire.TracingSettings) -> None:
        self._sites: dict[str, list[tuple[int, int, Any, int]]] = {}
        self.handled: dict[str, set[int]] = {}
        for goal, sites in enumerate(settings["goals"]):
            for name, first, last, token in sites:
                self._sites.setdefault(os.path.join(folder, name), []).append((first, last, token, goal))
        for name, first, last, _ in settings["handled"]:
            self.handled.setdefault(os.path.join(folder, name), set()).update(range(first, last + 1))
        self.files = {*self._sites, *self.handled}
        self.pending = set(range(len(settings["goals"])))
        self._folder, self._kernel = folder, settings["kernel"]
        self._tables: dict[tuple[str, CodeType], Table] = {}

    def table(self, code: CodeType) -> Table:
        key = (code.co_filename, code)
        if key not in self._tables:
            self._tables[key] = Table(code, self._sites.get(key[0], []), self.handled.get(key[0], set()))
        return self._tables[key]

    def reach(self, goals: set[int] | None) -> None:
        if goals and (new := goals & self.pending):
            self.pending -= new
            notes.note(reached=list(new))

    def on_exception(self, error: BaseException, entry: Any, filename: str, line: int) -> None:
        """Note an exception, whose traceback starts with `entry`, if the script may catch it at this line."""
        if line in self.handled.get(filename, ()):
            from .. import lost_failures

            lost_failures.caught(error, entry, os.path.relpath(filename, self._folder), line)

    def on_launch(self, launch: Launch, carry_on: Callable[[], Any]) -> Any:
        if launch.name == self._kernel:
            self._kernel = ""
            notes.note(kernel_launched=True)
        return carry_on()
