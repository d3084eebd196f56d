"""Reads single lines of a result file, and refuses those of the wrong shape."""

from __future__ import annotations

import functools
import io
import json
from collections.abc import Mapping
from typing import Any, BinaryIO, get_args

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
    "script": dict.fromkeys(("id", "title", "url", "source", "hash", "former_hash"), _TEXT),
    "result": {
        **dict.fromkeys(("repro", "case", "stack", "verdict", "role", "time", "script", "reason", "expected"), _TEXT),
        "build": _FACT,
        "entry": _COUNT,
        "declared_flaky": _FLAG,
        "runs": (int,),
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
    "end": {"whole": _FLAG, "finished": _FLAG},
}
_REQUIRED = {
    "run": {"format"},
    "build": {"id", "vendor", "mode"},
    "stack": {"name"},
    "script": {"id"},
    "result": {"repro", "case", "stack", "verdict"},
}
_CHOICES = {"verdict": get_args(Verdict), "role": get_args(Role), "mode": get_args(Mode), "configs": get_args(Configs)}
MAX_SHARDS = 100_000


def open_file(path: str) -> BinaryIO:
    """The file as UTF-8 lines, whatever an editor or a Windows shell has made of it."""
    file = open(path, "rb")  # noqa: SIM115
    first = file.readline(1024)
    file.seek(0)
    if not first.startswith((b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf", b"{\0", b"\0")) and b"\r" not in first:
        return file
    with file:
        return io.BytesIO(_as_utf8(file.read()))


@functools.lru_cache(maxsize=8)
def _as_utf8(data: bytes) -> bytes:
    return decode(data).encode("utf-8", "replace")


def loads(raw: bytes) -> dict[str, Any]:
    """One line as an object. Raises ValueError, with the cause, when it is not one."""
    try:
        try:
            line = json.loads(raw.decode())
        except UnicodeDecodeError:
            line = json.loads(decode(raw))
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None
    if type(line) is not dict or type(line.get("type")) is not str:
        raise ValueError("it has no `type`")
    return line


def check(kind: str, fields: Mapping[str, Any]) -> None:
    """Raises ValueError, with the cause, unless readers can use the fields as they are."""
    for name, is_of_right_type in _to_look_into(kind, tuple(fields), tuple(map(type, fields.values()))):
        value = fields[name]
        if not is_of_right_type or not (
            value in _CHOICES[name] if name in _CHOICES else _holds_the_right_things(name, value)
        ):
            raise ValueError(f"`{name}` cannot be {value!r:.40}")


@functools.lru_cache(maxsize=256)
def _to_look_into(kind: str, names: tuple[str, ...], types: tuple[type, ...]) -> tuple[tuple[str, bool], ...]:
    """Return the fields whose type is wrong or does not settle them. A million lines have only a few such shapes."""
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


def _holds_the_right_things(name: str, value: Any) -> bool:
    if name == "observation":
        check(name, value)
        return True
    if name == "shard":
        return [type(number) for number in value] == [int, int] and bool(1 <= value[0] <= value[1] <= MAX_SHARDS)
    return set(map(type, value.values() if type(value) is dict else value)) <= {str}
