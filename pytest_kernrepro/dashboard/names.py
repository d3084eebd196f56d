"""What the site calls things, and where it puts them."""

from __future__ import annotations

import functools
import re

from pytest_kernrepro.model import digest

#: Worst first.
VERDICTS = {
    "regressed": "a bug that was fixed is back",
    "fail": "fails, and no known bug explains it",
    "changed": "a known bug, failing in a new way",
    "flaky": "runs disagree",
    "xfail": "a known bug, failing in the known way",
    "error": "a fault of the machine; says nothing of the build",
    "fixed": "a known bug is gone",
    "pass": "ran clean; on a compile-only stack, it compiles",
    "skip": "cannot run here",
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
    """A file name that is safe in a URL, and that no other name gets."""
    if len(name) <= 120 and _PLAIN_NAME.fullmatch(name):
        return name.replace("/", "--")
    return f"_{re.sub(r'[^A-Za-z0-9]+', '-', name)[:60]}-{digest(name)[:10]}"


def is_web_link(url: str) -> bool:
    return bool(_WEB.fullmatch(url)) and url.isprintable()
