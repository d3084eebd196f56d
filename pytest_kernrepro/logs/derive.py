"""Derives a signature from how a script failed."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pytest_kernrepro.logs.excerpt import causes
from pytest_kernrepro.logs.faults import classify
from pytest_kernrepro.logs.patterns import broad_pattern, escape, pattern_for
from pytest_kernrepro.model import Observation, Signature
from pytest_kernrepro.rules.log_lines import Line, last_exception, read
from pytest_kernrepro.rules.signature import found, plain, searched_text, text_of

#: Exceptions that only say that something else, which printed its own reason, has failed.
_OPAQUE = re.compile(
    r"PassManager::run failed|returned non-zero exit status|died with <Signals|failed to (?:execute|translate|parse)"
    r"|PTX codegen error|\[Triton\]\[BEG\]|C\+\+ compile error|failed to compile"
)
_ASSERTION = re.compile(r"(?::\d+: (?P<function>.*): )?Assertion [`'](?P<claim>.*?)(?:' failed|$)")
_MARKER = re.compile(r"LLVM ERROR|RET_CHECK|Check failed|UNREACHABLE|errorStr|Err[Cc]ode: ?F|\b(?:error|fatal) *:")
_LOG_RECORD = re.compile(r"\[|\d{4}-\d\d-\d\d|[EF]\d{4} |Aborted|Segmentation fault|Killed")
_VALUES = re.compile(r"Mismatched elements|Greatest absolute difference|Max absolute difference|Absolute difference")
_QUOTES_KERNEL = re.compile(r": at \d+:\d+:")
#: The statement at which Triton's listing of a kernel ends, and the line below its caret.
_MARKED_STATEMENT = re.compile(r": at \d+:\d+:.*\n(?:.*\n){0,40}?(.*)\n *\^$\n?(.*)", re.MULTILINE)
#: Where a called function is refused, some releases give that error's `repr`, with the function's source in it.
_NESTED_REFUSALS = re.compile(r"^CompilationError\(.*<ast\.\w+ object at 0x\w+>, ")
_PASS = re.compile(r"Pipeline failed while executing \[`(\w+)`")
_KERNEL = re.compile(r"tt\.func public (@\w+)\(")


def derive(failure: Observation, *again: Observation, exact: bool = True, varies: bool = False) -> Signature:
    """Return the signature of a failure, free of paths, addresses and line numbers.

    `again` are further runs of the same case: numbers on which they disagree are left out. The result need not
    match a run that failed in another way, which is how a caller tells. `varies` says that lost runs disagreed.

    Without `exact`, a compiler's own diagnostic stands alone. That follows a bug across releases: one assertion is
    a SIGABRT in Triton 3.2, and a RuntimeError with an IR dump in 3.3.
    """
    runs = (failure, *again)
    diagnosed = _common_patterns([_diagnostic(run) for run in runs], varies)
    if diagnosed and not exact and not failure.timed_out:
        return Signature(match=diagnosed)
    loose = varies or failure.timed_out
    patterns = diagnosed or _common_patterns([_last_message(run) for run in runs], loose)
    context = _context(failure) if diagnosed and "Assertion " in diagnosed[0] else []
    return _signature(failure, [*patterns, *context])


def derive_broad(failure: Observation) -> Signature:
    """Return the signature that a failure shares with those of the same bug in other tests.

    It leaves out the kernel's name, and all numbers, shapes and data types.
    """
    lines = _diagnostic(failure) or _last_message(failure)
    patterns = (_pattern([line], False) if _ASSERTION.search(line) else broad_pattern(line) for line in lines)
    return _signature(failure, filter(None, patterns))


def _signature(failure: Observation, patterns: Iterable[str]) -> Signature:
    """Return the failure's ending, with those of the patterns that it really shows."""
    text = searched_text(failure)
    match = tuple(dict.fromkeys(each for each in patterns if found(each, text)))
    if failure.timed_out:
        return Signature(match=match, hang=True)
    if failure.signal:
        return Signature(match=match, signal=failure.signal)
    if failure.exception:
        return Signature(match=match, raises=failure.ending)
    return Signature(match=match, exit=failure.exit or None)


def is_silent(failure: Observation) -> bool:
    """Whether the run ended without printing why, so that any other such ending looks the same."""
    if _diagnostic(failure):
        return False
    return failure.timed_out or bool(failure.signal) or not _last_message(failure)


def _common_patterns(texts: list[list[str]], loose: bool) -> tuple[str, ...]:
    """Return a pattern for each of the first run's lines, as far as the other runs printed it too."""
    # How far a hang got is chance, and one number that varies shows that the inputs are random.
    numbers = not loose and len({tuple(_pattern([line], True) for line in lines) for lines in texts}) == 1
    patterns = []
    for index, line in enumerate(texts[0]):
        alike = [lines[index] for lines in texts if index < len(lines)]
        patterns.append(_pattern(alike, numbers) or _pattern([line], numbers))
    return tuple(filter(None, patterns))


def _pattern(lines: list[str], numbers: bool) -> str | None:
    assertion = _ASSERTION.search(lines[0])
    if not assertion:
        return pattern_for(lines, numbers=numbers)
    claim = pattern_for([assertion["claim"]])
    function = re.search(r"(\w+)\(", assertion["function"] or "")
    return f"{function[1] + '.*' if function else ''}Assertion .*{claim}" if claim else None


def _diagnostic(failure: Observation) -> list[str]:
    """Return the line in which native code gave its reason, from a marker such as `error:` on."""
    text = text_of(failure)
    fault = classify(text, None)
    named = fault is not None and fault.kind == "compiler" and not fault.symptom
    if failure.exception and not failure.signal and not named and not _OPAQUE.search(failure.message):
        return []  # the exception speaks for itself, and an `error:` before it may be harmless
    lines = read(text)
    candidates = [line for line in causes(lines) if not re.search(r"encounters error:$|^terminate called", line)]
    if fault is not None and not fault.symptom:
        known = fault.line.strip(".")[:100]
        candidates = [line.text for line in lines if line.kind == "output" and known in line.text] + candidates
    if not candidates:
        return []
    marker = None if _ASSERTION.search(candidates[0]) else _MARKER.search(candidates[0])
    line = candidates[0][marker.start() if marker else 0 :]
    return [re.sub(r"\]: reproducer generated.*| +that was explicitly marked illegal.*", "", line)]


def _context(failure: Observation) -> list[str]:
    """Return patterns for the pass and the kernel of an assertion, since several bugs can reach the same one."""
    text = plain(failure.log)
    failed, kernel = _PASS.search(text), _KERNEL.search(text)
    return [*([f"executing .*{failed[1]}"] if failed else []), *([rf"{escape(kernel[1])}\b"] if kernel else [])]


def _last_message(failure: Observation) -> list[str]:
    """Return what the exception said, or else the last thing that the script printed."""
    if failure.exception and not failure.signal and not failure.timed_out:
        return _message(failure) or _raising_source(failure)
    lines = read(failure.log)
    end = last_exception(lines)
    printed = [line for line in (lines if end is None else lines[: end + 1]) if _is_scripts_own(line)]
    return [line.text for line in printed[-1:]]


def _is_scripts_own(line: Line) -> bool:
    return line.kind != "warning" and not _LOG_RECORD.match(line.text) and bool(re.search(r"[^\W\d]{2}", line.text))


def _message(failure: Observation) -> list[str]:
    message = plain(failure.message)
    lines = [line.strip() for line in message.split("\n") if re.search(r"\w", line)]
    if values := [re.sub(r" at index .*| \(.*", "", line) for line in lines if _VALUES.match(line)]:
        return [lines[0], *values]
    if re.match(r"at \d+:\d+:", message):  # Triton quotes the kernel, and gives the reason last
        reasons = [line.text for line in read(message) if not line.text.startswith("at ")]
        return [_NESTED_REFUSALS.sub("", reason) for reason in reasons[-1:]] or _reason_in_cause(failure)
    # A first line such as "backend='inductor' raised:" or "Errcode: F21004!" only announces the second.
    return lines[:2] if lines and (lines[0].endswith(":") or "code: F" in lines[0]) else lines[:1]


def _reason_in_cause(failure: Observation) -> list[str]:
    """Return why Triton refused a kernel, from the exceptions that led to one with no reason, or else the statement."""
    log = text_of(failure)
    raised = [line.text for line in read(log) if line.kind == "exception" and not _QUOTES_KERNEL.search(line.text)]
    marked = _MARKED_STATEMENT.findall(log)
    # The last listing is the message's, which has no reason. So what follows that one was printed later.
    reasons = [line.text for _, below in marked[:-1][:1] for line in read(below)]
    return raised[-1:] or reasons or [statement.strip() for statement, _ in marked[:1]]


def _raising_source(failure: Observation) -> list[str]:
    """Return the source line that raised, which is the only text of a bare `assert`."""
    return re.findall(r'^ *File ".*", line \d+.*\n +(?!File ")(\S.*)', plain(failure.log), re.MULTILINE)[-1:]
