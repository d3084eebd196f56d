"""Decides whether an observation is the failure that a signature describes."""

from __future__ import annotations

import contextlib
import re
import signal
import threading
from collections.abc import Iterator

from pytest_kernrepro.model import KernreproError, Observation, Signature

#: Processor seconds for one search.
MATCH_TIME = 10.0

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[@-Z\\^_])")
_RANK = re.compile(r"^(?:\[(?:rank|default) ?\d+\]:? ?|\(\w+ pid=\d+[^)\n]*\) ?)+", re.MULTILINE)
_QUOTED_SOURCE = re.compile(r'^(  File ".*", line \d+, in .*\n)(?:    .*\n)+', re.MULTILINE)


def plain(text: str) -> str:
    """The text without colour codes, rank prefixes and carriage returns."""
    return _RANK.sub("", _ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


def text_of(seen: Observation) -> str:
    """What `match` is looked for in: the output and the exception."""
    log = plain(seen.log)
    message = plain(seen.message)
    return log if message in log else f"{log}\n{seen.ending}: {message}"


def found(pattern: str, text: str) -> re.Match[str] | None:
    """Where one of a signature's patterns occurs. `^` and `$` stand for the ends of a line."""
    with _deadline():
        return re.search(pattern, text, re.MULTILINE)


@contextlib.contextmanager
def _deadline() -> Iterator[None]:
    """Ends a regex that would never finish. Only a signal can, and only in the main thread."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def expire(number: int, frame: object) -> None:
        raise KernreproError(f"a `match` did not finish in {MATCH_TIME:g} s on this output: simplify the regex")

    before = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, MATCH_TIME)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before or signal.SIG_DFL)


def matches(signature: Signature, seen: Observation) -> bool:
    if seen.clean or seen.timed_out != signature.hang:
        return False
    if signature.signal is not None and signature.signal != seen.signal:
        return False
    if signature.exit is not None and signature.exit != seen.exit:
        return False
    if signature.raises is not None and not any(f".{name}".endswith(f".{signature.raises}") for name in seen.exception):
        return False
    text = text_of(seen) if signature.match else ""
    if signature.raises is None and seen.ending != "AssertionError":
        # A traceback quotes `assert run(), "wrong sum"` also when `run` fails in quite another way.
        text = _QUOTED_SOURCE.sub(r"\1", text)
    return all(found(pattern, text) for pattern in signature.match)


def describe(signature: Signature) -> str:
    """The signature in words, to stand beside `Observation.ending`."""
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
    """Literal pieces of the patterns, the longest first: a line that matches will hold some of them."""
    pieces = (re.findall(r"[\w ]{3,}", re.sub(r"\\.|\[[^]]*\]|\{[\d,]*\}|.[?*]", "|", p)) for p in signature.match)
    return tuple(word for each in pieces for word in sorted(each, key=len, reverse=True)[:8])
