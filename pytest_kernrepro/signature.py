"""Decides whether an observation is the failure that a signature describes."""

from __future__ import annotations

import re

from pytest_kernrepro.model import Observation, Signature

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[@-Z\\^_])")
_RANK = re.compile(r"^(?:\[(?:rank|default) ?\d+\]:? ?|\(\w+ pid=\d+[^)\n]*\) ?)+", re.MULTILINE)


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
    return re.search(pattern, text, re.MULTILINE)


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
