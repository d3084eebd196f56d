"""Reads YAML into text, lists and tables that know their lines.

Scalars stay as written, so `3.10` is not 3.1 and `off` is not False, and nothing is ever constructed from a tag.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from pytest_kernrepro.files.text import quoted, with_spaces
from pytest_kernrepro.model import KernreproError

MAX_DEPTH = 20
MAX_VALUES = 100_000  # with aliases written out
MAX_CHARACTERS = 16 << 20

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-((?:[^{}\n]|\{[^{}\n]*\})*))?\}", re.ASCII)

# Stand-ins from a private plane, which carry an unquoted ${NAME:-a,b} through a { flow: mapping }.
_HIDE = {ord(character): 0x10FF00 + ord(character) for character in "{}[],:"}
_SHOW = {hidden: plain for plain, hidden in _HIDE.items()}
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass(frozen=True)
class Node:
    value: str | list[Node] | dict[str, Node] | None  # None for `null`, `~` or nothing at all
    line: int  # of its key, where it has one
    in_quotes: bool = False


def read_document(text: str, path: Path) -> Node:
    text = with_spaces(VARIABLE.sub(lambda found: found[0].translate(_HIDE), text))
    try:
        return _Reader(text, path).document()
    except yaml.YAMLError as error:
        if "\t" not in text:
            raise _syntax_error(error, text, path) from None
    return _read_with_tabs(text, path)


def _read_with_tabs(text: str, path: Path) -> Node:
    """Read YAML that is indented with tabs. If spaces are mixed in, all usual tab widths must give one document."""
    tab = re.search(r"(?m)^ *\t", text)
    mixed = tab and re.search(r"(?m)^\t* +[^\s#]", text)
    documents = []
    for width in (2, 4, 8) if mixed else (8,):
        lines = (re.split(r"(?=[^ \t])", line, maxsplit=1) for line in text.split("\n"))
        spaced = "\n".join(indent.expandtabs(width) + with_spaces("".join(rest), "\t") for indent, *rest in lines)
        try:
            documents.append(_Reader(spaced, path).document())
        except yaml.YAMLError as error:
            if not mixed:
                raise _syntax_error(error, text, path) from None
    if not documents or any(each != documents[0] for each in documents):
        line = text.count("\n", 0, tab.start() if tab else 0) + 1
        raise KernreproError(f"{path}:{line}: the indentation mixes tabs and spaces, and is unclear: use spaces only")
    return documents[0]


def _syntax_error(error: yaml.YAMLError, text: str, path: Path) -> KernreproError:
    mark = getattr(error, "problem_mark", None)
    context = getattr(error, "context_mark", None)
    problem = getattr(error, "problem", None) or getattr(error, "reason", "unreadable")
    if context and mark and context.line != mark.line:
        problem += f", in what starts on line {context.line + 1}"
    line = min(mark.line + 1, text.rstrip("\n").count("\n") + 1) if mark else 1
    hint = "remove the ``` lines" if re.search(r"(?m)^```", text) else "check the indentation, brackets and quotes"
    return KernreproError(f"{path}:{line}: not valid YAML ({problem}): {hint}")


class _Reader:
    def __init__(self, text: str, path: Path) -> None:
        self.events: Iterator[Any] = yaml.parse(text, Loader=_LOADER)
        self.path = path
        self.anchors: dict[str, tuple[Node, int, int]] = {}
        self.values = self.characters = 0

    def error(self, line: int, message: str) -> KernreproError:
        return KernreproError(f"{self.path}:{line}: {message}")

    def document(self) -> Node:
        found = Node(None, 1)
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                node = self.node(event, 0)
                if node.value is not None and found.value is not None:
                    raise self.error(node.line, "a second YAML document would be ignored: remove the '---' above it")
                found = found if node.value is None else node
        return found

    def node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if depth > MAX_DEPTH:
            raise self.error(line, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.error(
                    line, f"*{event.anchor} needs a complete &{event.anchor} above it; or put it in quotes"
                )
            node, values, characters = self.anchors[event.anchor]
            self.count(line, values, characters)
            return node
        if event.tag and not re.fullmatch(r"tag:yaml\.org,2002:(str|int|float|bool|map|seq)", event.tag):
            raise self.error(line, f"the YAML tag {quoted(event.tag)} is not supported: put the value in quotes")
        values, characters = self.values, self.characters
        node = Node(self.value(event, depth), line, bool(getattr(event, "style", "")))
        self.count(line, 1, len(getattr(event, "value", "")))
        if event.anchor:
            self.anchors[event.anchor] = (node, self.values - values, self.characters - characters)
        return node

    def count(self, line: int, values: int, characters: int) -> None:
        self.values += values
        self.characters += characters
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES} values or {MAX_CHARACTERS >> 20} MiB"
            raise self.error(line, f"with its aliases written out, the file is larger than the limit of {limit}")

    def value(self, event: Any, depth: int) -> str | list[Node] | dict[str, Node] | None:
        if isinstance(event, yaml.ScalarEvent):
            is_null = not event.style and not event.tag and event.value in ("", "~", "null", "Null", "NULL")
            return None if is_null else str(event.value).translate(_SHOW)
        children = []
        while not isinstance(inner := next(self.events), yaml.CollectionEndEvent):
            children.append(self.node(inner, depth + 1))
        return children if isinstance(event, yaml.SequenceStartEvent) else self.table(children)

    def table(self, children: list[Node]) -> dict[str, Node]:
        table: dict[str, Node] = {}
        for key, node in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                raise self.error(key.line, "a key must be plain text")
            if key.value in table:
                first = table[key.value].line
                raise self.error(key.line, f"the key {quoted(key.value)} is given twice, first on line {first}")
            table[key.value] = Node(node.value, key.line, node.in_quotes)
        merged = table.pop("<<", Node([], 0))
        for base in merged.value if isinstance(merged.value, list) else [merged]:
            if not isinstance(base.value, dict):
                raise self.error(merged.line, "'<<' takes an alias of a table, or a list of them")
            table = {**base.value, **table}
        return table
