"""Takes out of pytest's report what it only quotes: the tests' source, their arguments and their expectations."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

_TEST_HEADING = re.compile(r"_+ .* _{2,}$|_ \S+ _$|=+ (?:FAILURES|ERRORS) =+$")
_OTHER_HEADING = re.compile(r"=+ .* =+$|-+ Captured .* -+$")
_ERROR_MARK = re.compile(r"E {3,}(?=\S)")
_QUOTED = re.compile(r"(?: {4}|> {3})(?! *File )|\w+ += ")
_PARAMETERS = re.compile(r"(::\w+)\[.*?\](?= |$)")
#: The text that a test looked for is not a text that the program printed.
_EXPECTATION = re.compile(r"""(\bassert |^ *(?:Expected r|R)egex: )(?:'[^']*'|"[^"]*")(?= in |$)""")


def without_quotations(lines: Iterable[str]) -> Iterator[str]:
    """Yield the lines of a log, with those of a failure as a plain traceback would have them."""
    in_listing = False
    margin = ""
    for line in lines:
        if mark := _ERROR_MARK.match(line):
            margin = margin if margin and line.startswith(margin) else mark[0]
            yield _EXPECTATION.sub(r"\1...", line.removeprefix(margin))
            continue
        margin = margin if line == "E" else ""
        if _TEST_HEADING.match(line) or _OTHER_HEADING.match(line):
            in_listing = bool(_TEST_HEADING.match(line))
            yield "" if in_listing else line
        elif not (in_listing and _QUOTED.match(line)):
            yield _EXPECTATION.sub(r"\1...", _PARAMETERS.sub(r"\1", line)) if ".py::" in line else line
