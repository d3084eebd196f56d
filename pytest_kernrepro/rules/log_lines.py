"""Sorts a log's lines by what they are, so that quoted source, IR and warnings are not taken for faults."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from pytest_kernrepro.rules.pytest_report import without_quotations
from pytest_kernrepro.rules.signature import plain

Kind = Literal["output", "warning", "exception"]

#: A longer line is read in pieces, which keeps every pattern linear in the size of the log.
_PIECE = 2000

_PREFIX = re.compile(
    r"(?:\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?Z?(?: |$)"  # a time stamp
    r"|\(\w+ pid=\d+[^)]{0,60}\) ?|\[(?:rank ?|default|Stage-)\d+\]:? ?"
    r"|ERROR \d\d-\d\d [\d:]+ \[?[\w./]+:\d+\] ?)+"  # vLLM, on every line of a traceback
)
_FRAME = re.compile(r'\s*(?:\| )?File ["“].*?["”], line \d+')
_NOTEBOOK_FRAME = re.compile(r"File [^\"]+:\d+, in |Cell In ?\[|\[?(?:<ipython-input|\S+\.py)\S* in \S+\(?")
_PLACE = re.compile(r"(?<![\w/\\.-])([\w/\\.-]{1,300}\.py)(?:\W{1,3}line \d+,?|:\d+,|\]\(\S{0,200}\))? in (<?\w+)")
_TRACEBACK = re.compile(r"most recent call last|Fatal Python error: [\w ]+")
_NATIVE_FRAME = re.compile(
    r"^[ *]*(?:frame )?#(?P<number>\d+):? +(?:0x[0-9a-f]+ |\w+::).{0,2000}(?:\n +(?:from|at) \S+)?", re.MULTILINE
)
#: An abort passes through about eight frames of the C and C++ libraries.
_INNERMOST = 12
_NOTEBOOK_SOURCE = re.compile(r" *(?:-*> +)?(?:\d+\b|\(\.\.\.\))")
_PYTHON_WARNING = re.compile(r"\S+:\d+: \w*Warning: ?")
_CARETS = re.compile(r"\s*[~^][~^ ]*$")
_EXCEPTION = re.compile(
    r"(?:[A-Za-z_]\w*\.)*(?:[A-Z]\w*)?"
    r"(?:Error|Exception|Failure|Failed|Interrupt|OutOfResources|Unsupported|TimeoutExpired)"
    r"(?<!^Error)(?<!^Failed)(?::|$)"
)
_SEVERITY = re.compile(
    r"(?P<mild>Warning\b|\b(?:warning|WARNING|WARN|INFO|DEBUG|EVENT)\b|^[WI]\d{4} |\[W(?:\]|\d* )|: [WI] |\binfo +:)"
    r"|Error\b|\b(?:error|ERROR|fatal|FATAL)\b|^[EF]\d{4} |\[E(?:\]|\d* )|: [EF] "
)
_NOISE = re.compile(
    r"\s*(?:"
    r"%[\w.#:]+(?:, %[\w.]+)* = |#\w+ = |\^bb\d|(?:tt|ttg|scf|llvm|func|cf|gpu)\.[a-z_.]+ "
    r"|module (?:attributes )?\{|pipeline: \"|disable_threading:|verify_each:|external_resources:|mlir_reproducer:"
    r"|(?:frame )?#\d+:? +(?:0x|\S+ \+ 0x|\w+::|<unknown)|@ +0x[0-9a-f]+ "
    r"|│|\*\*\* (?:Begin|End|Check failure) stack trace"
    r"|Trace[bB]ack \(most recent call|The above exception was|During handling of the above|Stack dump"
    r"|PLEASE submit a bug report|For simplicity, JAX has removed|Set TORCH(?:DYNAMO_VERBOSE|_LOGS)|Extension modules: "
    r"|CUDA kernel errors might be|For debugging consider passing|Compile with `TORCH_USE|Repro command: "
    r"|nanobind: | ?- leaked | ?- \.\.\. skipped remainder|See https://nanobind\.|\+{1,3} \S"
    r"|[\W_]*$)"
)
# Python source outside a plain traceback, as in pytest's listings.
_STATEMENT = re.compile(
    r"(?:>|\s)\s+(?:raise \w|assert |(?:el)?if .*:$|except\b.*:$|def \w|# |print\(|[\w.]*warn\w*\()"
)
# Triton quotes the kernel from its `def` down to the place at fault.
_KERNEL_LISTING = re.compile(r"\bat \d+:\d+: ?(?:def .*)?$")
# JAX logs a whole traceback for a plugin that it then does without.
_SURVIVED = "Jax plugin configuration error"


@dataclass(frozen=True)
class Line:
    text: str
    kind: Kind


def read(text: str) -> list[Line]:
    """Return the lines in which a program says something, in order, without their prefixes and indentation."""
    lines = []
    survived = False
    reported = without_quotations(map(_without_prefix, _pieces(plain(text))))
    for line in _unquoted([_without_prefix(line) for line in reported]):  # A failure may hold a child's output.
        if _NOISE.match(line) or _STATEMENT.match(line):
            continue
        kind = _kind(line.strip())
        survived = survived or _SURVIVED in line
        lines.append(Line(line.strip(), "warning" if survived else kind))
        survived = survived and kind != "exception"
    return lines


def last_exception(lines: list[Line]) -> int | None:
    return next((index for index in reversed(range(len(lines))) if lines[index].kind == "exception"), None)


def last_traceback(text: str, lines: list[Line]) -> str:
    """Return how and where the program ended, on one line: `RuntimeError: text < path:function path:function`."""
    start = max(_TRACEBACK.finditer(text), key=re.Match.start, default=None)
    end = last_exception(lines)
    ending = start[0] if start and start[0].startswith("Fatal") else "" if end is None else lines[end].text[:200]
    frames = (line for line in text[start.end() if start else 0 :].split("\n") if " in " in line)
    places = [":".join(place) for line in islice(frames, 500) for place in _PLACE.findall(line, 0, _PIECE)]
    return f"{ending} < {' '.join(places)}" if ending else ""


def crash_frames(text: str) -> list[str]:
    """Return the innermost frames of the first backtrace from gdb or lldb, unless the user interrupted the program."""
    if "signal SIGINT" in text:
        return []
    frames: list[str] = []
    for frame in islice(_NATIVE_FRAME.finditer(text), _INNERMOST):
        if frame["number"] == "0" and frames:  # This is another thread's.
            break
        frames.append(frame[0].strip())
    return frames


def _pieces(text: str) -> Iterator[str]:
    for line in text.split("\n"):
        for start in range(0, len(line) or 1, _PIECE):
            yield line[start : start + _PIECE].rstrip()


def _without_prefix(line: str) -> str:
    prefix = _PREFIX.match(line)
    return line[prefix.end() :] if prefix else line


def _kind(line: str) -> Kind:
    if _EXCEPTION.match(line):
        return "exception"
    severity = _SEVERITY.search(line, 0, 300)
    # A level stands in a record's head, after a time and a place at most. Further on it is just a word.
    return "warning" if severity and severity["mild"] and len(line[: severity.start()].split()) < 7 else "output"


def _unquoted(lines: list[str]) -> Iterator[str]:
    """Leave out traceback frames and the source that Python, MLIR and Triton quote."""
    index = 0
    while index < len(lines):
        line = lines[index]
        index += 1
        if _FRAME.match(line):
            index = _after_frame(lines, index, _indent(line))
        elif _NOTEBOOK_FRAME.match(line):
            while index < len(lines) and _NOTEBOOK_SOURCE.match(lines[index]):
                index += 1
        elif _PYTHON_WARNING.match(line):
            yield line
            index += _rest_of_warning(lines[index : index + 12])
        elif _KERNEL_LISTING.search(line):
            yield line
            listing = lines[index : index + 40]
            index += next((count for count, quoted in enumerate(listing) if _CARETS.match(quoted)), 0)
        elif not (index < len(lines) and _CARETS.match(lines[index]) and _kind(line) != "exception"):
            yield line


def _rest_of_warning(lines: list[str]) -> int:
    """Return how many more lines a warning has. It ends with the source that caused it."""
    quoted = next(
        (count for count, line in enumerate(lines) if _indent(line) == 2 or _PYTHON_WARNING.match(line)), None
    )
    if quoted is None or _indent(lines[quoted]) != 2 or _FRAME.match(lines[quoted]):
        return 0
    return quoted + 1 if quoted == 0 or "warn" in lines[quoted] else 0


def _after_frame(lines: list[str], index: int, indent: int) -> int:
    """Return where the source under a frame ends. Forums drop indentation, and then it is one line at most."""
    start = index
    while index < len(lines) and _indent(lines[index]) > indent and not _FRAME.match(lines[index]):
        index += 1
    if index == start < len(lines) and re.match(r"raise |assert |return |if |[\w.\[\]]+(?:\(| = )", lines[index]):
        index += 1
    return index


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
