"""Picks the few lines of a log that say why a run failed."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pytest_kernrepro.files.text import flattened
from pytest_kernrepro.rules.log_lines import Line, last_exception, read
from pytest_kernrepro.rules.signature import found, plain

MAX_LINES = 6
MAX_WIDTH = 400

_CAUSE = re.compile(
    r"\b(?:error|fatal) *:|LLVM ERROR|\bAssertion\b.*failed|Check failed|RET_CHECK|UNREACHABLE|Compiler Error"
    r"|\b(?:Error|Fatal|errorStr):|Err[Cc]ode: ?(?:F|0x)|terminate called|what\(\):|Pipeline failed while"
    r"|\w\(E[A-Z\d]\d{4}\)|^E[A-Z\d]\d{4}:|Memory access fault|Segmentation fault|received signal SIG|\bXid\b"
    r"|^(?:Status: )?(?:INTERNAL|FAILED_PRECONDITION|INVALID_ARGUMENT|UNIMPLEMENTED): "
)
#: A large log is searched for these, to find the lines that `_CAUSE`, `_COMPLAINT` and an exception's name would pick.
FAILURE_PATTERNS = (
    *("error *:", "Error:", "Error\n", "Exception:", "fatal *:", "Fatal", r"Assertion\b.*failed", "errorStr:"),
    *("Err[Cc]ode:", "terminate called", r"what\(\):", "Segmentation fault", "Xid ", "INTERNAL: ", "UNIMPLEMENTED: "),
    *("FAILED_PRECONDITION: ", "INVALID_ARGUMENT: ", "Interrupt", "ERROR", "failed", "cannot", "mismatch"),
)
_COMPLAINT = re.compile(
    r"\[E\]|^[EF]\d{4} |: [EF] "
    r"|(?i:\b(?:error|fail(?:ed|ure)?|fatal|cannot|can't|unable|denied|abort(?:ed)?|mismatch\w*)\b)"
)
#: These follow every cause of their kind, and add nothing to it.
_FOLLOW_UP = re.compile(
    r"Failures have been detected|aborted due to errors|ERR99999|^`ptxas` stderr|\[Triton\]\[(?:BEG|END)\]"
    r"|error: loading file|^Fatal Python error"
)


def identifying_lines(text: str, patterns: Iterable[str] = ()) -> tuple[str, ...]:
    """Return a few short, printable lines: those that match `patterns`, the first causes, and the exception."""
    lines = [line for line in read(text) if not _FOLLOW_UP.search(line.text)]
    chosen = [*_matching_lines(plain(text), patterns), *(bounded(line) for line in _failure_lines(lines))]
    return tuple(dict.fromkeys(chosen))[:MAX_LINES]


def headline(line: str) -> str:
    """Return a line's message without the place before it, short enough for a title."""
    message = re.sub(r"^.*?\b(?:error|fatal) *: |^.*(?=Assertion [`'])", "", line)
    return message if len(message) <= 100 else f"{message[:97]}..."


def causes(lines: list[Line]) -> list[str]:
    """Return what compilers and runtimes printed about the failure, in order and without repeats."""
    output = (line.text for line in lines if line.kind == "output")
    return _distinct(text for text in output if _CAUSE.search(text) and not _FOLLOW_UP.search(text))


def bounded(line: str, keep: int | None = None) -> str:
    """Make a line printable. A long one is cut around position `keep`, or else around its cause."""
    if len(line) > MAX_WIDTH:
        if keep is None:
            cause = _CAUSE.search(line)
            keep = cause.start() if cause else 0
        start = 0 if keep < MAX_WIDTH // 2 else min(keep - MAX_WIDTH // 4, len(line) - MAX_WIDTH + 3)
        line = f"...{line[start:]}" if start else line
        line = f"{line[: MAX_WIDTH - 3]}..." if len(line) > MAX_WIDTH else line
    return flattened(line).strip()


def _matching_lines(text: str, patterns: Iterable[str]) -> list[str]:
    matching = []
    for hit in filter(None, (found(pattern, text) for pattern in patterns)):
        at = hit.end() - len(hit[0].lstrip()) if hit[0].strip() else hit.start()
        start = text.rfind("\n", 0, at) + 1
        matching.append(bounded(text[start:].partition("\n")[0], at - start))
    return [line for line in matching if line]


def _failure_lines(lines: list[Line]) -> list[str]:
    end = last_exception(lines)
    printed = [line.text for line in lines[:end] if line.kind != "warning"]
    before = causes(lines[:end])[:3]
    before = before or _distinct(line.text for line in lines[:end] if line.kind == "exception")[:1]
    if end is None:
        return before or _distinct(filter(_COMPLAINT.search, printed))[:3] or _distinct(printed[-3:])
    message = causes(lines[end + 1 :]) or [line.text for line in lines[end + 1 : end + 4] if line.kind != "warning"]
    # With no diagnostic, the last thing printed is often the wrong value or the driver's complaint.
    before = before or _distinct(filter(_COMPLAINT.search, printed))[:2] or printed[-2:]
    return [*before, lines[end].text, *message[:3]]


def _distinct(lines: Iterable[str]) -> list[str]:
    """Return the first of each set of lines that differ only in their numbers."""
    firsts: dict[str, str] = {}
    for line in lines:
        firsts.setdefault(re.sub(r"\d+", "", line), line)
    return list(firsts.values())
