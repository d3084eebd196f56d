"""Decides whether an observation is the failure that a signature describes."""

from __future__ import annotations

import re
import signal
import threading
from collections.abc import Iterable

from pytest_kernrepro.model import KernreproError, Observation, Signature

#: Processor seconds for one search.
MATCH_TIME = 10.0

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[@-Z\\^_])")
_RANK = re.compile(r"^(?:\[(?:rank|default) ?\d+\]:? ?|\(\w+ pid=\d+[^)\n]*\) ?)+", re.MULTILINE)
#: A traceback's frame, the source that it quotes, and the line after it. An exception group puts bars before each.
_FRAME = re.compile(
    r'^(?P<head>(?P<margin>[ |]*)File ".*", line \d+.*\n)(?P<source>(?:(?P=margin)  .*\n)+)(?=(?P<next>.*))',
    re.MULTILINE,
)
#: A warning, and the line of source that caused it.
_WARNING = re.compile(r"^(\S+:\d+: \w*Warning: .*\n)  \S.*\n", re.MULTILINE)
#: Triton quotes a kernel from its `def` down to the line at fault, under which it puts a caret.
_KERNEL_LISTING = re.compile(r"(\bat \d+:\d+:) ?(?:.*\n){1,40}?(?=.*\n *\^$)", re.MULTILINE)
#: The part of pytest's output that lists the source of each test that failed.
_PYTEST_REPORT = re.compile(r"^=+ (?:FAILURES|ERRORS) =+\n(?:(?!=+ ).*\n)*", re.MULTILINE)
_PYTEST_CAPTURED = re.compile(r"^(-+ Captured .* -+\n(?:(?!_+ .* _+\n).*\n)*)", re.MULTILINE)
_PYTEST_SOURCE = re.compile(r"^> {3,}((?:assert|raise)\b.*\n(?:[ ^~]*\n)?)(?=E +(.*))|^[ >]   .*\n", re.MULTILINE)


class SlowRegex(KernreproError):
    """A search ran out of time."""


def plain(text: str) -> str:
    """Return the text without colour codes, rank prefixes and carriage returns."""
    return _RANK.sub("", _ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


def text_of(observed: Observation) -> str:
    """Return the run's output and its exception as one text."""
    log = plain(observed.log)
    message = plain(observed.message)
    return log if message in log else f"{log}\n{observed.ending}: {message}"


def searched_text(observed: Observation) -> str:
    """Return the text in which `match` is looked for: that of `text_of`, less the source that it merely quotes.

    A traceback quotes `assert run(), "wrong sum"` also when `run` fails in quite another way. Only the statement that
    is itself the failure stays.
    """
    text = _FRAME.sub(_frame_without_quote, f"{text_of(observed)}\n")
    text = _KERNEL_LISTING.sub("\\1\n", _WARNING.sub(r"\1", text))
    return _PYTEST_REPORT.sub(_report_without_listings, text)[:-1]


def _frame_without_quote(frame: re.Match[str]) -> str:
    statement, exception = frame["source"].lstrip(" |"), frame["next"].lstrip(" |")
    is_innermost = re.match(r"[\w.<>]+(?::|$)", exception)
    return frame[0] if is_innermost and _is_the_failure(statement, exception) else frame["head"]


def _is_the_failure(statement: str, exception: str) -> bool:
    """Return whether the statement itself gave the exception. Carets under a `raise` mean that a part of it did."""
    if ":" not in exception:  # an exception with no message has nothing but its source to be known by
        return True
    if re.match(r"assert\b", statement):
        return exception.startswith(("AssertionError", "assert "))  # pytest writes the latter
    raised = re.match(r"raise (?:\w+\.)*(\w+)\b(?!.*\n[ |]*[~^])", statement)
    return bool(raised and is_among(raised[1], [exception.partition(":")[0]]))


def _report_without_listings(report: re.Match[str]) -> str:
    def without_quote(line: re.Match[str]) -> str:
        return line[0].partition("\n")[0] + "\n" if line[1] and _is_the_failure(line[1], line[2]) else ""

    parts = _PYTEST_CAPTURED.split(report[0])  # every second one is what a test printed
    return "".join(part if index % 2 else _PYTEST_SOURCE.sub(without_quote, part) for index, part in enumerate(parts))


def found(pattern: str, text: str, seconds: float | None = None) -> re.Match[str] | None:
    """Search for one of a signature's patterns, or raise `SlowRegex`. `^` and `$` stand for the ends of a line."""
    if not can_stop_a_search():
        return re.search(pattern, text, re.MULTILINE)
    seconds = seconds or MATCH_TIME

    def expire(number: int, frame: object) -> None:
        raise SlowRegex(
            f"the `match` /{pattern[:80]}/ did not finish in {seconds:g} s on this output: simplify the regex"
        )

    before = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        return re.search(pattern, text, re.MULTILINE)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before or signal.SIG_DFL)


def can_stop_a_search() -> bool:
    """Only a signal can stop one, and only in the main thread. That is where the plugin and the commands search."""
    return threading.current_thread() is threading.main_thread()


def matches(signature: Signature, observed: Observation) -> bool:
    """Return whether the run shows the whole signature. A clean exit can show only one that is nothing but text."""
    if observed.timed_out != signature.hang or (observed.clean and not (signature.match and is_only_text(signature))):
        return False
    if signature.signal is not None and signature.signal != observed.signal:
        return False
    if signature.exit is not None and signature.exit != observed.exit:
        return False
    if signature.raises is not None and not is_among(signature.raises, observed.exception):
        return False
    text = searched_text(observed) if signature.match else ""
    return all(found(pattern, text) for pattern in signature.match)


def is_only_text(signature: Signature) -> bool:
    return signature == Signature(match=signature.match)


def is_among(raises: str, classes: Iterable[str]) -> bool:
    """Return whether a signature's `raises` names one of the classes, each of which is given as `module.Name`."""
    return any(f".{name}".endswith(f".{raises}") for name in classes)


def describe(signature: Signature) -> str:
    """Put the signature in words, to stand beside `Observation.ending`."""
    parts = [
        "hang" if signature.hang else None,
        signature.signal,
        signature.raises,
        None if signature.exit is None else f"exit {signature.exit}",
    ]
    ending = " and ".join(part for part in parts if part) or "a failure"
    patterns = " and ".join(f"/{pattern}/" for pattern in signature.match)
    return f"{ending} with {patterns}" if patterns else ending


def words(signature: Signature) -> tuple[str, ...]:
    """Return literal pieces of the patterns, the longest first. A line that matches holds some of them."""
    pieces = (re.findall(r"[\w ]{3,}", re.sub(r"\\.|\[[^]]*\]|\{[\d,]*\}|.[?*]", "|", p)) for p in signature.match)
    return tuple(word for each in pieces for word in sorted(each, key=len, reverse=True)[:8])
