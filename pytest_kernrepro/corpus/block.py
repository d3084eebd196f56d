"""Finds the PEP 723 block in a script, and the line that each of its keys is on."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_kernrepro.files.parsers import tomllib
from pytest_kernrepro.files.text import with_spaces
from pytest_kernrepro.model import KernreproError

MAX_HEADER = 256 << 10
MAX_KEY_PARTS = 32

#: The way to a value in the header: ("tool", "kernrepro", "xfail", 0, "when").
Place = tuple[str | int, ...]

# These are searched for in "\n" + source: a literal first character makes the search several times faster than `^`.
_OPEN = re.compile(r"\n[^\S\n]*#[^\S\n]*///[^\S\n]*script[^\S\n]*(?=\n|\Z)", re.IGNORECASE)
_STRAY = re.compile(
    r"\n[^\S\n]*(?:(?:#+[^\S\n]*)?\[\[?[^\S\n]*tool\.kernrepro[^\s\]]*[^\S\n]*\]"
    r"|#+[^\S\n]*(?:dependencies[^\S\n]*=[^\S\n]*\[|/{2,4}[^\S\n]*(?:scr\w+|pyproject|kernrepro)[^\S\n]*(?=\n|\Z)))"
)
_KEY = re.compile(r"""[ \t]*(\[{0,2})((?:[\w. \t-]|"[^"]*"|'[^']*')+)[\]=]""")
_PART = re.compile(r""""([^"]*)"|'([^']*)'|([\w-]+)""")
_LONG_KEY = re.compile(
    rf"""(?:^|[{{,])[ \t\[]*(?:(?:[\w-]+|"[^"\n]*"|'[^'\n]*')[ \t]*\.[ \t]*){{{MAX_KEY_PARTS}}}""", re.M
)


@dataclass(frozen=True)
class Block:
    """The header of a script, or a whole file of TOML."""

    path: Path
    first: int  # the line number of `# /// script`, or 0 for a whole file
    lines: tuple[str, ...]  # the TOML between the two marks, without the comment signs
    limit: int = MAX_HEADER

    @property
    def last(self) -> int:
        """Return the line number of the closing `# ///`."""
        return self.first + len(self.lines) + 1

    @property
    def _name(self) -> str:
        return "the header" if self.first else "the file"

    @property
    def toml(self) -> str:
        return "\n".join(self.lines) + "\n"

    def data(self) -> dict[str, Any]:
        text = self.toml
        if len(text) > self.limit:
            raise self.error((), f"{self._name} is larger than the limit of {self.limit >> 10} KiB")
        try:
            # The parser takes quadratic time and memory over a dotted key.
            if text.count(".") >= MAX_KEY_PARTS and _LONG_KEY.search(text):
                raise RecursionError
            # A float stays as written, so that `python = 3.10` is not 3.1.
            data: dict[str, Any] = tomllib.loads(text, parse_float=str)
        except RecursionError:
            raise self.error((), f"{self._name} is nested too deeply") from None
        except ValueError as error:
            raise self._syntax_error(str(error)) from None
        return data

    def error(self, place: Place, message: str) -> KernreproError:
        return KernreproError(f"{self.path}:{self.line_of(place)}: {message}")

    def line_of(self, place: Place) -> int:
        """Return the line of that value, or of the nearest table around it."""
        while place and place not in self._places:
            place = place[:-1]
        return self._places.get(place, self.first or 1)

    def text_of(self, place: Place) -> str:
        """Return the line on which that value starts."""
        return self.lines[self.line_of(place) - self.first - 1]

    @cached_property
    def _places(self) -> dict[Place, int]:
        """Map each key that starts a line to its line number, since the TOML parser keeps no positions."""
        places: dict[Place, int] = {}
        arrays: dict[Place, int] = {}
        table: Place = ()
        for number, line in enumerate(self.lines, self.first + 1):
            found = _KEY.match(line)
            if not found:
                continue
            brackets, key = found.groups()
            parts = (key.strip(),) if key.strip().isidentifier() else tuple(map("".join, _PART.findall(key)))
            if not brackets:
                places.setdefault(table + parts, number)
                continue
            if brackets == "[[":
                arrays[parts] = arrays.get(parts, -1) + 1
            table = ()
            for part in parts[:MAX_KEY_PARTS]:
                table += (part,)
                places.setdefault(table, number)
                if table in arrays:
                    table += (arrays[table],)
                    places.setdefault(table, number)
        return places

    def _syntax_error(self, text: str) -> KernreproError:
        found = re.fullmatch(r"(.*) \(at line (\d+), column \d+\)", text, re.DOTALL)
        reason, index = (found[1], int(found[2])) if found else (text.partition(" (at ")[0], len(self.lines))
        line = "".join(self.lines[index - 1 : index])
        if re.match("Cannot (overwrite|declare|mutate|redefine)|Duplicate", reason):
            hint = "a key or table is given twice; keep one"
        elif re.search("[“”‘’＝，]", line):
            hint = "use plain ASCII quotes and punctuation"
        elif "Unescaped" in reason or "hex value" in reason:
            hint = "put a regex in 'single quotes'"
        else:
            hint = 'text needs quotes, as in key = "value", and each bracket its closing one'
        return KernreproError(
            f"{self.path}:{self.first + index}: {self._name} is not valid TOML ({reason[:200]}): {hint}"
        )


def find_block(source: str, path: Path) -> Block | None:
    """Return the script's header. Anything that looks like one and cannot be read is refused, never passed over."""
    text = "\n" + source
    opening = _OPEN.search(text)
    if not opening:
        _refuse_strays(text, 0, len(text), path)
        return None
    first = text.count("\n", 0, opening.end())
    lines: list[str] = []
    end = opening.end()
    for line in text[end + 1 :].split("\n"):
        end += len(line) + 1
        line = line.strip() if line.isascii() else with_spaces(line).strip()
        if line and line[0] != "#":
            break
        body = line[1:].lstrip()
        if body == "///":
            _refuse_strays(text, 0, opening.start(), path)
            _refuse_strays(text, end, len(text), path)
            return Block(path, first, tuple(lines))
        lines.append(line[2:] if line[1:2].isspace() else line[1:])
    raise KernreproError(
        f"{path}:{first}: the header is not closed: start each of its lines with '#', and end it with '# ///'"
    )


def _refuse_strays(text: str, start: int, end: int, path: Path) -> None:
    stray = _STRAY.search(text, start, end) or (_OPEN.search(text, start, end) if start else None)
    if stray:
        line = text.count("\n", 0, stray.start() + 1)
        raise KernreproError(
            f"{path}:{line}: this looks like part of a header, and would be ignored: "
            "a script has one block, from a line '# /// script' to a line '# ///'"
        )
