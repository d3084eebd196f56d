"""Turns YAML into the types that a dataclass's fields declare, so that a new field needs no code to be read."""

import contextlib
import dataclasses
import shlex
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from pytest_kernrepro.files.text import quoted
from pytest_kernrepro.files.yaml_fields import Fields
from pytest_kernrepro.files.yaml_nodes import Node
from pytest_kernrepro.vendors.base import Command

#: Takes a dotted key and a text under it. Returns the text to use, or raises ValueError with the end of a sentence.
Check = Callable[[str, str], str]

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SHELL_WORDS = {"|", "||", "&&", ";", ">", ">>", "<", "2>&1", "2>/dev/null"}


def types_of(kind: Any) -> dict[str, Any]:
    return {field.name: field.type for field in dataclasses.fields(kind)}


class TypedReader:
    """Reads the values under one table of a file. Each method takes the dotted key of its node, for messages."""

    def __init__(self, top: Fields, check: Check) -> None:
        self.top, self.check = top, check

    def table(self, node: Node, types: Mapping[str, Any], key: str) -> dict[str, Any]:
        """Return the values of those keys of `types` that have one, in the order in which they are written."""
        fields = Fields(self.top.path, node, types, f"{key} of {self.top.owner}")
        given = {name: inner for name, inner in fields.nodes.items() if inner.value is not None}
        return {name: self.value(inner, types[name], f"{key}.{name}") for name, inner in given.items()}

    def value(self, node: Node, kind: Any, key: str) -> Any:
        if kind is str:
            return self._checked(node, key, self.top.text_of(node, key))
        parts = get_args(kind)
        if kind == Command:
            return self._command(node, key)
        if isinstance(kind, UnionType) and NoneType in parts:
            return None if node.value is None else self.value(node, parts[0], key)
        if dataclasses.is_dataclass(kind):
            return self._record(node, kind, key)
        if get_origin(kind) is Mapping:
            table = self.top.table_of(node, key)
            return {name: self.value(inner, parts[1], f"{key}.{name}") for name, inner in table.items()}
        if get_origin(kind) is tuple:
            return self._tuple(node, parts, key)
        return self._scalar(node, kind, key)

    def _record(self, node: Node, kind: Any, key: str) -> Any:
        values = self.table(node, types_of(kind), key)
        fields = (each for each in dataclasses.fields(kind) if each.name not in values)
        if missing := [each.name for each in fields if each.default is each.default_factory is dataclasses.MISSING]:
            raise self.top.error(node, f"{key} of {self.top.owner} needs the keys {', '.join(missing)}: add them")
        return kind(**values)

    def _tuple(self, node: Node, parts: tuple[Any, ...], key: str) -> tuple[Any, ...]:
        items = node.value if isinstance(node.value, list) else [node]
        if parts[-1] is ...:
            return tuple(self.value(item, parts[0], key) for item in items)
        if len(items) != len(parts):
            raise self.top.error(node, f"{key} must be a list of {len(parts)} values")
        return tuple(self.value(item, parts[index], f"{key}.{index}") for index, item in enumerate(items))

    def _command(self, node: Node, key: str) -> tuple[str, ...]:
        if isinstance(node.value, list):
            words = [self.top.text_of(item, f"each word of {key}") for item in node.value]
        else:
            try:
                words = shlex.split(self.top.text_of(node, key))
            except ValueError as error:
                raise self.top.error(node, f"{key} cannot be split into words ({error}): write a list") from None
            if shell := sorted(_SHELL_WORDS.intersection(words)):
                problem = f"{key} runs without a shell, so {quoted(shell[0])} would be an argument"
                raise self.top.error(node, f"{problem}: give one program, and let `match` pick from its output")
        if not words or not words[0].strip():
            raise self.top.error(node, f"{key} names no program: write one like [acme-smi, --version]")
        return (self._checked(node, key, words[0]), *words[1:])

    def _scalar(self, node: Node, kind: Any, key: str) -> Any:
        if kind is Any and node.value is None:
            return None
        if kind is Any and isinstance(node.value, list):
            return [self._scalar(item, Any, key) for item in node.value]
        if kind is Any and isinstance(node.value, dict):
            return {name: self._scalar(inner, Any, f"{key}.{name}") for name, inner in node.value.items()}
        text = self._checked(node, key, self.top.text_of(node, key))
        if kind is Any and node.in_quotes:
            return text
        if kind is bool or (kind is Any and text.lower() in ("true", "false")):
            if text.lower() not in _FLAGS:
                raise self.top.error(node, f"{key} must be true or false, not {quoted(text)}")
            return _FLAGS[text.lower()]
        for number in (int, float) if kind is Any else (int,):
            with contextlib.suppress(ValueError):
                return number(text)
        if kind is int:
            raise self.top.error(node, f"{key} must be a whole number, not {quoted(text)}")
        return text

    def _checked(self, node: Node, key: str, text: str) -> str:
        try:
            return self.check(key, text)
        except ValueError as error:
            raise self.top.error(node, f"{key}: {quoted(text)} {error}") from None
