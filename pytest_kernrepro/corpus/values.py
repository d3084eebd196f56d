"""Checks the values of a header one by one, and names the line of the first that is wrong."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any

from pytest_kernrepro.corpus.block import Block, Place
from pytest_kernrepro.files.text import quoted, suggest
from pytest_kernrepro.model import KernreproError

MAX_TIMEOUT = 7 * 24 * 3600


class Table:
    def __init__(self, block: Block, place: Place, data: Any) -> None:
        if not isinstance(data, dict):
            name = next(part for part in reversed(place) if isinstance(part, str))
            raise block.error(place, f"{quoted(name)} must be a table, such as {{ key = value }}, not {quoted(data)}")
        self.block = block
        self.place = place
        self.data: dict[str, Any] = data

    def error(self, key: str, message: str) -> KernreproError:
        return self.block.error((*self.place, key), message)

    def only(self, keys: Collection[str], where: str, homes: Mapping[str, str] | None = None) -> Table:
        """Refuse any other key. `homes` says where the keys of other tables go, if this is not in a header."""
        for key in self.data:
            if key not in keys:
                advice = (homes or _WHERE_KEYS_GO).get(key) or suggest(key, keys)
                raise self.error(key, f"unknown key {quoted(key)} {where}: {advice}")
        return self

    def table(self, key: str) -> Table:
        return Table(self.block, (*self.place, key), self.data.get(key, {}))

    def tables(self, key: str) -> list[Table]:
        """Read a list of tables, where a single table counts as a list of one."""
        value = self.data.get(key, [])
        if not isinstance(value, list):
            return [self.table(key)]
        return [Table(self.block, (*self.place, key, index), item) for index, item in enumerate(value)]

    def text(self, key: str, default: str = "") -> str:
        return self._text(key, self.data[key]) if key in self.data else default

    def texts(self, key: str) -> tuple[str, ...]:
        """Read a list of strings, where a single string counts as a list of one."""
        value = self.data.get(key, ())
        return tuple(self._text(key, item) for item in (value if isinstance(value, list | tuple) else [value]))

    def flag(self, key: str) -> bool:
        value = self.data.get(key, False)
        if not isinstance(value, bool) and str(value).lower() not in ("true", "false"):
            raise self.error(key, f"{key} must be true or false, not {quoted(value)}")
        return str(value).lower() == "true"

    def seconds(self, key: str) -> float | None:
        if key not in self.data:
            return None
        try:
            value = float(self.text(key).removesuffix("s"))
        except ValueError:
            value = math.nan
        if not 0 < value <= MAX_TIMEOUT:
            raise self.error(key, f"{key} must be a number of seconds, above 0 and at most {MAX_TIMEOUT}")
        return value

    def _text(self, key: str, value: object) -> str:
        if type(value) is int and value.bit_length() <= 64:
            return str(value)
        if not isinstance(value, str) or "\0" in value:
            kind = {list: "a list", dict: "a table", int: "such a number"}.get(type(value)) or quoted(value)
            raise self.error(key, f"{quoted(key)} must be text in quotes, not {kind}")
        return value


# In TOML a key belongs to the table above it, so a right key in the wrong table is the commonest slip.
_WHERE_KEYS_GO = {
    **dict.fromkeys(("dependencies", "requires-python"), "it goes at the top of the header, above the first table"),
    **dict.fromkeys(("title", "url", "timeout", "requires", "cases"), "it goes directly under [tool.kernrepro]"),
    **dict.fromkeys(("args", "env", "role"), "it goes in a case, under [tool.kernrepro.cases]"),
    **dict.fromkeys(
        ("when", "fixed", "match", "raises", "signal", "exit", "hang", "flaky"),
        "it goes under [[tool.kernrepro.xfail]]",
    ),
    **dict.fromkeys(("vendor", "mode", "arch", "sdk"), 'it goes in a condition, as in when = { vendor = "metax" }'),
    "kernrepro": "write [tool.kernrepro]",
    "xfail": "write [[tool.kernrepro.xfail]]",
}
