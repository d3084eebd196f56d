"""A hook that tells a script which checked its values from one that merely ran.

It notes `checked` when a value check has run after each kernel's first launch, and `check_failed` when a check fails,
even if the script catches that.
"""

from __future__ import annotations

import ast
import functools
import os
import re
import sys
from types import FrameType
from typing import Any, Callable

from ..case import launches, notes
from ..case.check_syntax import EXITS, LAYOUT, VALUE_ASSERTIONS, called, is_failure
from ..case.launches import Launch
from ..wire import NoSettings

#: Methods and functions that turn an array's contents into something that a test can use.
_READS = re.compile(
    r"(all|is)close|(array_)?equal|item|tolist|numpy|all|any|a?(max|min)|sum|mean|abs|norm|dist|count_nonzero"
)
#: Nothing behind one of these depends on what a kernel computed.
_NOT_VALUES = re.compile("|".join(LAYOUT) + r"|size|dim|numel|devices|strides|is_\w+|argv|environ|asm|metadata|__\w+__")


#: For each kernel that has been launched, whether a check has followed its first launch.
_kernels: dict[int, bool] = {}
_noted = False


def install(settings: NoSettings) -> None:
    def on_call(frame: FrameType, event: str, argument: Any) -> Any:
        name = frame.f_code.co_filename
        # This module's globals are cleared while the interpreter shuts down.
        return _on_event if _kernels is not None and name.startswith(folder) and _checks_in(name) else None

    folder = os.path.join(os.getcwd(), "")
    launches.subscribe(launches.RECORD, _untraced)
    sys.settrace(on_call)


def _note(checked: bool) -> None:
    global _noted
    if checked != _noted:
        _noted = checked
        notes.note(checked=checked)


def _untraced(launch: Launch, carry_on: Callable[[], Any]) -> Any:
    """Launch without tracing, which slows the interpreter. An `assert` inside a kernel is no check of its result."""
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        return carry_on()
    finally:
        sys.settrace(tracer)
        if not _kernels.setdefault(id(launch.kernel), False):
            _note(False)


def _on_event(frame: FrameType, event: str, argument: Any) -> Any:
    if frame.f_lineno in _checks_in(frame.f_code.co_filename):
        if event == "exception" and _is_failed_check(*argument):
            notes.note(check_failed=True)
        elif event in ("line", "return", "exception"):
            _kernels.update(dict.fromkeys(_kernels, True))
            _note(True)
    return _on_event


def _is_failed_check(kind: Any, error: Any, traceback: Any) -> bool:
    if issubclass(kind, SystemExit):
        return bool(getattr(error, "code", error))
    return issubclass(kind, AssertionError) or (traceback.tb_next is None and not issubclass(kind, StopIteration))


@functools.lru_cache(maxsize=None)
def _checks_in(path: str) -> frozenset[int]:
    try:
        with open(path, encoding="utf-8") as file:
            return check_lines(ast.parse(file.read()))
    except (OSError, SyntaxError, ValueError):
        return frozenset()


def check_lines(tree: ast.AST) -> frozenset[int]:
    """Return the lines of the statements that fail unless computed values are right. Doubtful ones are left out."""
    read = _names_of_values(tree)
    lines: set[int] = set()
    for node in ast.walk(tree):
        parts: list[Any] = []
        if isinstance(node, ast.Assert) and _reads_values(node.test, read):
            parts = [node]
        elif isinstance(node, ast.If) and _reads_values(node.test, read):
            failures = [each for each in (*node.body, *node.orelse) if is_failure(each)]
            parts = [node.test, *failures] if failures else []
        elif isinstance(node, ast.Call) and VALUE_ASSERTIONS.fullmatch(called(node)):
            parts = [node] if not all(map(_is_about_layout, node.args[:1])) or node.keywords else []
        elif isinstance(node, ast.Call) and called(node) in EXITS:
            parts = [node] if any(_reads_values(each, read) for each in node.args) else []
        lines.update(line for part in parts for line in range(part.lineno, part.end_lineno + 1))
    return frozenset(lines)


def _names_of_values(tree: ast.AST) -> set[str]:
    """Return the variables that hold, and the functions that return, something read from an array."""
    sources: list[tuple[str, ast.AST]] = []
    for node in ast.walk(tree):
        if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)) and node.value:
            targets = [part for each in getattr(node, "targets", None) or [node.target] for part in ast.walk(each)]  # type: ignore[union-attr]
            sources += [(each.id, node.value) for each in targets if isinstance(each, ast.Name)]
        elif isinstance(node, ast.FunctionDef):
            sources += [(node.name, each) for each in ast.walk(node) if isinstance(each, ast.Return)]
    names: set[str] = set()
    while True:
        more = {name for name, value in sources if name not in names and _reads_values(value, names)}
        if not more:
            return names
        names |= more


def _reads_values(node: ast.AST, names: set[str]) -> bool:
    if _is_about_layout(node):
        return False
    if isinstance(node, ast.Name):
        return node.id in names
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and _READS.fullmatch(node.func.attr):
        return not any(map(_is_about_layout, [node.func.value, *node.args[:1]]))
    if isinstance(node, ast.Compare) and isinstance(node.left, ast.Subscript) and not _is_about_layout(node.left):
        index = getattr(node.left.slice, "value", None)  # Python 3.8 has one more node around it
        return isinstance(getattr(index, "value", index), int)  # out[0] == 3
    return any(_reads_values(child, names) for child in ast.iter_child_nodes(node))


def _is_about_layout(node: ast.AST) -> bool:
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.Is, ast.IsNot)):
        return True
    if isinstance(node, ast.Call):
        return called(node) in ("len", "isinstance", "type") or _is_about_layout(node.func)
    if isinstance(node, ast.Attribute) and _NOT_VALUES.fullmatch(node.attr):
        return True
    return isinstance(node, (ast.Attribute, ast.Subscript)) and _is_about_layout(node.value)
