"""Defines the site's words for verdicts, states and modes, and its file names."""

from __future__ import annotations

import functools
import re
from typing import Literal, NamedTuple

from pytest_kernrepro.model import digest

#: Worst first.
VERDICTS = {
    "regressed": "a bug that was fixed is back",
    "fail": "it fails, and no known bug explains that",
    "changed": "it has a known bug, but fails in a different way",
    "flaky": "repeated runs gave different results",
    "xfail": "it has a known bug, and fails in the known way",
    "error": "the run could not be judged, so it says nothing about the bug",
    "fixed": "a known bug is gone",
    "pass": "it ran without failing",
    "skip": "it cannot run on this stack",
}
BugState = Literal["back", "failing", "flaky", "unjudged", "reported", "untried", "stopped", "fixed", "unseen"]
#: Where a bug stands with one vendor, worst first.
STATES: dict[BugState, str] = {
    "back": "Back again",
    "failing": "Seen failing",
    "flaky": "Comes and goes",
    "unjudged": "Run, with no verdict",
    "reported": "Reported, never run",
    "untried": "Never run",
    "stopped": "Stopped failing, no fix known",
    "fixed": "Fixed",
    "unseen": "Not seen",
}
#: The states in which no run says whether the bug is there.
UNSETTLED = ("unjudged", "reported", "untried", "stopped")
MODES = {
    "device": ("Hardware", "ran on the device"),
    "compile": ("Compile-only", "compiled for the target, never run"),
    "interpret": ("Interpreter", "ran on a CPU"),
    "": ("Unknown", "no build on record"),
}

_PLAIN_NAME = re.compile(r"[A-Za-z0-9](?:-?[\w.+])*(?:/\w(?:-?[\w.+])*)*", re.ASCII)
_WEB = re.compile(r"https?://[^\s/\\@]+(?:/\S*)?", re.IGNORECASE)


class Link(NamedTuple):
    page: str  # from the root of a language's pages
    title: str


@functools.lru_cache(maxsize=4096)
def slug(name: str) -> str:
    """Return a file name for it that is safe in a URL, and that no other name gets."""
    if len(name) <= 120 and _PLAIN_NAME.fullmatch(name):
        return name.replace("/", "--")
    return f"_{re.sub(r'[^A-Za-z0-9]+', '-', name)[:60]}-{digest(name)[:10]}"


def anchor(case: str, track: str) -> str:
    """Return the id of a result in its page."""
    return f"{slug(case)}@{slug(track)}"


def is_web_link(url: str) -> bool:
    return bool(_WEB.fullmatch(url)) and url.isprintable()
