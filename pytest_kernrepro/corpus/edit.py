"""Edits headers and keeps their comments and layout. Each edit takes a script's source and returns the new one.

With `is_toml`, the source is an xfail file. Each edit is read back and compared with what was meant, so an odd layout
is refused and never garbled.
"""

from __future__ import annotations

import contextlib
import copy
import difflib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from pytest_kernrepro.corpus import ir
from pytest_kernrepro.corpus.block import Block, Place, find_block
from pytest_kernrepro.corpus.files import COOKIE, MAX_SCRIPT, declared_encoding, read_source, script_in
from pytest_kernrepro.corpus.pasted import as_python
from pytest_kernrepro.corpus.xfail_file import NAME, block_of
from pytest_kernrepro.files.text import decode, encode_like, read_bytes, write_atomic
from pytest_kernrepro.model import Condition, Entry, KernreproError

_OURS = ("tool", "kernrepro")
_XFAIL = (*_OURS, "xfail")
_WIDTH = 100
_UNNAMED = Path("the script")


def add_entry(source: str, entry: Entry, *, is_toml: bool = False) -> str:
    """Add an `xfail` table after the others. A script without a header gains one."""
    signature = entry.signature
    values = {
        "title": entry.title,
        "url": entry.url,
        "when": _plain(entry.when),
        "cases": list(entry.cases),
        "signal": signature.signal,
        "exit": signature.exit,
        "raises": signature.raises,
        "hang": signature.hang,
        "match": _one_or_all(signature.match),
        "flaky": entry.flaky,
        "fixed": _one_or_all([_plain(each) for each in entry.fixed]),
    }
    table = {key: value for key, value in values.items() if value}
    place = _XFAIL[-1:] if is_toml else _XFAIL
    section = "\n".join([f"[[{'.'.join(place)}]]", *(_pair(*pair) for pair in table.items())])
    return _append(*_with_block(source, is_toml), place, table, section.split("\n"))


def add_fixed(source: str, index: int, condition: Condition, *, is_toml: bool = False) -> str:
    """Add an alternative to the `fixed` of the entry at that index."""
    source, block = _with_block(source, is_toml)
    place = (*_entry_place(block, index), "fixed")
    change = _append if _get(block.data(), place) else _set
    return change(source, block, place, _plain(condition))


def set_cases(source: str, index: int, cases: Sequence[str], *, is_toml: bool = False) -> str:
    """Give an entry these `cases`. In a list with a line for each, those that stay keep their places and comments."""
    source, block = _with_block(source, is_toml)
    place = (*_entry_place(block, index), "cases")
    old = _get(block.data(), place)
    if not isinstance(old, list) or not re.search(r"=\s*\[\s*(#.*)?$", block.text_of(place)):
        return _set(source, block, place, list(cases))
    before, after = set(old), set(cases)
    added = [case for case in cases if case not in before]

    def change(document: Any) -> None:
        array = _table_in(document, place)
        array.extend(added)
        for position in reversed(range(len(old))):
            if old[position] not in after:
                del array[position]

    wanted = _with_value(block.data(), place, [*(case for case in old if case in after), *added])
    return _first_correct_draft(source, block, _through_tomlkit(block, change), wanted)


def remove_entry(source: str, index: int, *, is_toml: bool = False) -> str:
    """Remove an entry's table. The comments above and below it stay."""
    source, block = _with_block(source, is_toml)
    place, wanted = _entry_place(block, index), block.data()
    del _get(wanted, place[:-1])[place[-1]]
    if wanted.get("xfail") == []:
        del wanted["xfail"]
    start = block.line_of(place) - block.first - 1
    end = _end_of_table(block.lines, start + 1, r"\s*\[\[")
    gap = block.lines[end : end + 1] == ("",) and block.lines[start - 1 : start] in ((), ("",))
    return _first_correct_draft(source, block, [[*block.lines[:start], *block.lines[end + gap :]]], wanted)


def describe(
    source: str, *, title: str = "", url: str = "", dependencies: Sequence[str] = (), timeout: float | None = None
) -> str:
    """Set each of these values that is given, in place of what the header had."""
    if dependencies:
        source = _set(*_with_block(source), ("dependencies",), list(dependencies))
    seconds = timeout and math.ceil(timeout)
    for key, value in (("title", title), ("url", url), ("timeout", seconds)):
        if value:
            source = _set(*_with_block(source), (*_OURS, key), value)
    return source


def as_shown(path: Path, before: str, after: str) -> tuple[str, str]:
    """Return both sides of an edit for a reader. Those of an IR file are its own text, and not our script around it."""
    if path.suffix not in ir.SUFFIXES:
        return before, after
    written = read_source(path)
    return written, ir.with_header_of(after, written, path)


def save(path: Path, before: str, after: str) -> None:
    """Write an edit of `Repro.source` back in the file's own encoding and line ends."""
    data = read_bytes(path, MAX_SCRIPT)
    written = read_source(path)
    if before not in (written, script_in(written, path)):
        raise KernreproError(f"{path}: changed while it was being edited, and was left alone: try again")
    if ir.is_ir(written, path):
        after = ir.with_header_of(after, written, path)
    elif before != written:
        after = _carried_over(path, written, before, after)
    declared = declared_encoding(data)
    try:
        write_atomic(path, encode_like(data, _with_cookie_of(data, after), declared))
    except UnicodeError:
        raise KernreproError(f"{path}: its encoding cannot hold the new text: save it as UTF-8") from None


def _carried_over(path: Path, written: str, before: str, after: str) -> str:
    """Apply to a pasted file's text the edit that was made to its plain Python, whose lines have the same numbers."""
    lines, old, new = (text.split("\n") for text in (written, before, after))
    block = find_block(before, path)
    edited = find_block(after, path)
    if edited and len(lines) == len(old) and path.suffix != ".ipynb" and (block or path.suffix != ".md"):
        start, end = (block.first - 1, block.last) if block else (edited.first - 1,) * 2
        margin = lines[start].removesuffix(old[start]) if block else ""
        header = [margin + line for line in new[edited.first - 1 : edited.last]]
        text = "\n".join([*lines[:start], *header, *lines[end:]])
        with contextlib.suppress(KernreproError):
            if as_python(text, path) == after:
                return text
    raise KernreproError(
        f"{path}: this is a notebook or a pasted text whose header cannot be edited safely, and it was left alone: "
        "edit it by hand, or make a plain script of it with `kernrepro add` and a new --name"
    )


def _entry_place(block: Block, index: int) -> Place:
    place = _XFAIL if block.first else _XFAIL[-1:]
    return (*place, index) if isinstance(_get(block.data(), place), list) else place


def _with_cookie_of(data: bytes, source: str) -> str:
    own = COOKIE.match(decode(data, declared_encoding(data)))
    return COOKIE.sub(lambda found: found[1] + own[2], source) if own else source


def _one_or_all(values: Sequence[Any]) -> Any:
    return values[0] if len(values) == 1 else list(values)


def _plain(condition: Condition) -> dict[str, Any]:
    return {key: _one_or_all(values) for key, values in condition.items()}


def _pair(key: str, value: Any) -> str:
    return f"{tomlkit.key(key).as_string()} = {_value(key, value)}"


def _value(key: str, value: Any) -> str:
    text = _toml(value)
    is_long = key == "cases" and len(value) > 1 and len(text) > _WIDTH
    return "".join(["[\n", *(f"    {_toml(each)},\n" for each in value), "]"]) if is_long else text


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pair(*pair) for pair in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if not isinstance(value, str):
        return str(value).lower()
    if "\\" in value and value.isprintable() and "'''" not in value and not value.endswith("'"):
        return f"'''{value}'''" if "'" in value else f"'{value}'"
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped) + '"'


def _get(data: Any, place: Place) -> Any:
    for part in place:
        data = None if data is None else data[part] if isinstance(part, int) else data.get(part)
    return data


def _with_value(data: dict[str, Any], place: Place, value: Any) -> dict[str, Any]:
    table: Any = (data := copy.deepcopy(data))
    for part in place[:-1]:
        table = table[part] if isinstance(part, int) else table.setdefault(part, {})
    table[place[-1]] = value
    return data


def _set(source: str, block: Block, place: Place, value: Any) -> str:
    key = str(place[-1])

    def change(document: Any) -> None:
        _table_in(document, place[:-1])[key] = tomlkit.value(_value(key, value))

    drafts = chain(_insertions(block, place[:-1], _pair(key, value)), _through_tomlkit(block, change))
    return _first_correct_draft(source, block, drafts, _with_value(block.data(), place, value))


def _append(source: str, block: Block, place: Place, table: dict[str, Any], section: Sequence[str] = ()) -> str:
    """Add a table to the list at `place`, where a single table counts as a list of one."""
    old = _get(block.data(), place) or []
    key = str(place[-1])

    def change(document: Any) -> None:
        parent = _table_in(document, place[:-1])
        item = parent.get(key)
        if isinstance(item, tomlkit.items.AoT):
            item.append(table)
        elif isinstance(item, tomlkit.items.Array):
            item.append(tomlkit.value(_toml(table)))
        elif isinstance(item, tomlkit.items.InlineTable):
            parent[key] = tomlkit.value(f"[{item.as_string()}, {_toml(table)}]")
        else:
            parent.pop(key, None)
            parent[key] = tomlkit.value(_toml([old, table] if old else [table]))

    gap = [""] if block.lines and block.lines[-1] else []
    # `[table]` becomes `[[table]]`, which lets a second one follow.
    single = re.compile(rf"^(\s*)(\[\s*{re.escape('.'.join(map(str, place)))}\s*\])")
    appended = [*(single.sub(r"\1[\2]", line) for line in block.lines), *gap, *section]
    wanted = _with_value(block.data(), place, [*old, table] if isinstance(old, list) else [old, table])
    return _first_correct_draft(source, block, chain([appended], _through_tomlkit(block, change)), wanted)


def _table_in(document: Any, place: Place) -> Any:
    for part in place:
        document = document[part] if isinstance(part, int) else document.setdefault(part, tomlkit.inline_table())
    return document


def _insertions(block: Block, table: Place, line: str) -> Iterator[list[str]]:
    """Yield ways to add a key after a table's last one. tomlkit would put it below the comments of the next table."""
    lines = list(block.lines)
    start = block.line_of(table) - block.first
    end = _end_of_table(lines, start, r"\s*\[+\s*(tool|xfail)\b")
    indent = re.split(r"\S", lines[start])[0] if start < end else ""
    yield [
        *lines[:end],
        *(indent + line).split("\n"),
        *([""] if not table and lines[:1] and not end else []),
        *lines[end:],
    ]
    if table == _OURS:
        below = next((index for index, each in enumerate(lines) if re.match(r"\s*\[+\s*tool\b", each)), len(lines))
        above = [""] if below and lines[below - 1] else []
        yield [*lines[:below], *above, "[tool.kernrepro]", line, *([""] if lines[below:] else []), *lines[below:]]


def _end_of_table(lines: Sequence[str], start: int, next_heading: str) -> int:
    """Return the index after the last key of the table whose keys begin at `start`."""
    end = next((index for index in range(start, len(lines)) if re.match(next_heading, lines[index])), len(lines))
    while end > start and lines[end - 1].strip()[:1] in ("", "#"):
        end -= 1
    return end


def _through_tomlkit(block: Block, change: Callable[[Any], None]) -> Iterator[list[str]]:
    try:
        document = tomlkit.parse(block.toml)
        change(document)
        yield document.as_string().removesuffix("\n").split("\n")
    except (TOMLKitError, ValueError, KeyError, TypeError):
        return


def _with_block(source: str, is_toml: bool = False) -> tuple[str, Block]:
    block = block_of(source, Path(NAME)) if is_toml else find_block(source, _UNNAMED)
    if block:
        return source, block
    lines = source.split("\n")
    cookie = COOKIE.match(source)
    keep = cookie[0].count("\n") + 1 if cookie else int(source.startswith("#!"))  # these must stay on top
    return "\n".join([*lines[:keep], "# /// script", "# ///", *(lines[keep:] or [""])]), Block(_UNNAMED, keep + 1, ())


def _first_correct_draft(source: str, block: Block, drafts: Iterable[list[str]], wanted: dict[str, Any]) -> str:
    for draft in drafts:
        edited = _spliced(source, block, draft)
        try:
            if _with_block(edited, not block.first)[1].data() == wanted:
                return edited
        except KernreproError:
            continue
    owner, table = ("the header", "tool.kernrepro.xfail") if block.first else (NAME, "xfail")
    raise KernreproError(f"{owner}'s layout cannot be edited safely: give each entry a [[{table}]] table")


def _spliced(source: str, block: Block, draft: list[str]) -> str:
    """Replace the header's lines with the draft. Lines that did not change stay exactly as they were written."""
    lines = source.split("\n")
    written = lines[block.first : block.last - 1]
    new = [f"# {line}".rstrip() for line in draft] if block.first else list(draft)
    for old_start, new_start, size in difflib.SequenceMatcher(None, block.lines, draft, False).get_matching_blocks():
        new[new_start : new_start + size] = written[old_start : old_start + size]
    return "\n".join([*lines[: block.first], *new, *(lines[block.last - 1 :] or [""])])
