"""Reads single lines of a result file, and refuses those of the wrong shape."""

from __future__ import annotations

import contextlib
import functools
import io
import json
import re
from collections.abc import Mapping
from typing import Any, get_args

from pytest_kernrepro.files.text import decode
from pytest_kernrepro.model import Configs, Mode, Role, Verdict

_TEXT = (str,)
_FACT = (str, type(None))
_COUNT = (int, type(None))
_FLAG = (bool,)
# Unless said otherwise, lists and objects hold strings.
_LIST = (list,)
_TABLE = (dict,)

#: For each type of line, the fields that readers use and their JSON types. Other types and fields are let through.
FIELDS: dict[str, dict[str, tuple[type, ...]]] = {
    "run": {"format": (int,), "id": _TEXT, "file": _TEXT, "time": _TEXT, "shard": (list, type(None))},
    "build": {
        **dict.fromkeys(("id", "vendor", "mode", "python"), _TEXT),
        **dict.fromkeys(("device", "arch", "sdk", "driver"), _FACT),
        **dict.fromkeys(("packages", "provides", "compilers", "switches", "details", "properties"), _TABLE),
    },
    "stack": {"name": _TEXT, "build": _FACT, "error": _TEXT},
    "script": {
        **dict.fromkeys(("id", "title", "url", "source", "hash", "former_hash", "entries", "path"), _TEXT),
        **dict.fromkeys(("files", "withheld"), _TABLE),
    },
    "result": {
        **dict.fromkeys(("repro", "case", "stack", "verdict", "role", "time", "script", "reason", "expected"), _TEXT),
        **dict.fromkeys(("bug", "bug_title", "bug_url", "signature"), _TEXT),
        "build": _FACT,
        "entry": _COUNT,
        "declared_flaky": _FLAG,
        "runs": (int,),
        "variants": (int,),
        "lines": _LIST,
        "varies": _FLAG,
        "configs": _TEXT,
        "observation": (dict, type(None)),
    },
    "observation": {
        **dict.fromkeys(("ending", "message", "log", "where", "fault", "ir", "log_hash", "kernel", "config"), _TEXT),
        "exit": _COUNT,
        "signal": _FACT,
        "timed_out": _FLAG,
        "exception": _LIST,
        "duration": (int, float),
        "kernels": _COUNT,
        "texts": _TABLE,
    },
    "bisection": {
        **dict.fromkeys(("repro", "case", "script", "package", "change", "last_old", "first_new"), _TEXT),
        **dict.fromkeys(("old_build", "new_build", "former_script"), _TEXT),
        **dict.fromkeys(("stacks", "between"), _LIST),
        "tried": _TABLE,
    },
    "end": {"whole": _FLAG, "finished": _FLAG},
}
#: The types of line that hold another command's findings. The index keeps only their places, for `History.notes`.
NOTES = ("bisection",)
_REQUIRED = {
    "run": {"format"},
    "build": {"id", "vendor", "mode"},
    "stack": {"name"},
    "script": {"id"},
    "result": {"repro", "case", "stack", "verdict"},
    "bisection": {"repro", "case", "change", "last_old", "first_new", "old_build", "new_build"},
}
_CHOICES = {
    "verdict": get_args(Verdict),
    "role": get_args(Role),
    "mode": get_args(Mode),
    "configs": get_args(Configs),
    "change": ("fixed", "broken"),
}
_SCRIPT_LINE = re.compile(rb'"type":\s*"script"')
#: How the writer starts a `script` line.
START_OF_SCRIPT = b'{"type": "script", '
MAX_SHARDS = 100_000


def as_utf8(data: bytes) -> bytes:
    """Return a file as UTF-8 with line feeds, however it was saved. The offsets of lines count in these bytes."""
    is_as_written = data.isascii() and b"\r" not in data and b"\0" not in data
    return data if is_as_written else decode(data).encode("utf-8", "replace")


_recently_converted = functools.lru_cache(maxsize=8)(as_utf8)


def load_at(path: str, offset: int, converted: bool) -> dict[str, Any]:
    """Parse the line at an offset. `converted` says that `as_utf8` changes the file, so that all of it must be read."""
    with open(path, "rb") as file:
        content = io.BytesIO(_recently_converted(file.read())) if converted else file
        content.seek(offset)
        return loads(content.readline())


def scripts_in(path: str, converted: bool) -> dict[str, Mapping[str, Any]]:
    """Return a file's valid `script` lines by id. `converted` is as for `load_at`."""
    found = {}
    with open(path, "rb") as file:
        for raw in filter(_SCRIPT_LINE.search, io.BytesIO(_recently_converted(file.read())) if converted else file):
            with contextlib.suppress(ValueError):
                line = load_script(raw)
                found[line["id"]] = line
    return found


@functools.lru_cache(maxsize=8192)
def load_script(raw: bytes) -> Mapping[str, Any]:
    """Parse and check a `script` line. Every night repeats these, and they can be half of a history's lines."""
    line = loads(raw)
    if line["type"] != "script":
        raise ValueError("it has more than one `type`")
    check("script", line)
    return line


def loads(raw: bytes) -> dict[str, Any]:
    """Parse one line. Raise ValueError, with the cause, unless it is an object with a type."""
    try:
        line = json.loads(raw.decode())
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None
    if type(line) is not dict or type(line.get("type")) is not str:
        raise ValueError("it has no `type`")
    return line


def check(kind: str, fields: Mapping[str, Any]) -> None:
    """Raise ValueError, with the cause, unless readers can use the fields as they are."""
    for name, is_of_right_type in _fields_to_check(kind, tuple(fields), tuple(map(type, fields.values()))):
        value = fields[name]
        if not is_of_right_type or not (value in _CHOICES[name] if name in _CHOICES else _has_valid_items(name, value)):
            raise ValueError(f"`{name}` cannot be {value!r:.40}")


@functools.lru_cache(maxsize=256)
def _fields_to_check(kind: str, names: tuple[str, ...], types: tuple[type, ...]) -> tuple[tuple[str, bool], ...]:
    """Return the fields whose type is wrong or whose value needs checking. A million lines have only a few shapes."""
    if missing := _REQUIRED.get(kind, set()).difference(names):
        raise ValueError(f"it has no `{min(missing)}`")
    if kind != "result" and _REQUIRED["result"].issubset(names):
        raise ValueError(f"it is a result, but its `type` is {kind!r:.40}")
    allowed = FIELDS.get(kind, {})
    return tuple(
        (name, found in allowed[name])
        for name, found in zip(names, types, strict=True)
        if name in allowed and (found not in allowed[name] or name in _CHOICES or found in (list, dict))
    )


def _has_valid_items(name: str, value: Any) -> bool:
    if name == "observation":
        check(name, value)
        return True
    if name == "shard":
        return [type(number) for number in value] == [int, int] and bool(1 <= value[0] <= value[1] <= MAX_SHARDS)
    return set(map(type, value.values() if type(value) is dict else value)) <= {str}
