"""Defines the site's words for verdicts and modes, and its file names."""

from __future__ import annotations

import functools
import re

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
    "pass": "it ran without failing; on a compile-only stack, it compiles",
    "skip": "it cannot run on this stack",
}
MODES = {
    "device": ("Hardware", "ran on the device"),
    "compile": ("Compile-only", "compiled for the target, never run"),
    "interpret": ("Interpreter", "ran on a CPU"),
    "": ("Unknown", "no build on record"),
}

_PLAIN_NAME = re.compile(r"[A-Za-z0-9](?:-?[\w.+])*(?:/\w(?:-?[\w.+])*)*", re.ASCII)
_WEB = re.compile(r"https?://[^\s/\\@]+(?:/\S*)?", re.IGNORECASE)


@functools.cache
def slug(name: str) -> str:
    """Return a file name for it that is safe in a URL, and that no other name gets."""
    if len(name) <= 120 and _PLAIN_NAME.fullmatch(name):
        return name.replace("/", "--")
    return f"_{re.sub(r'[^A-Za-z0-9]+', '-', name)[:60]}-{digest(name)[:10]}"


def is_web_link(url: str) -> bool:
    return bool(_WEB.fullmatch(url)) and url.isprintable()
