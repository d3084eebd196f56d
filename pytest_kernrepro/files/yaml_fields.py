"""Reads the values of a YAML table as people write them, and names the line of each mistake."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from pytest_kernrepro.files.text import quoted, suggest
from pytest_kernrepro.files.yaml_nodes import VARIABLE, Node
from pytest_kernrepro.model import KernreproError


class UnsetVariable(KernreproError):
    """A value needs an environment variable that is not set."""


class Fields:
    """One table, with keys in any case and variables expanded."""

    def __init__(
        self, path: Path, node: Node, keys: Collection[str], owner: str, misplaced: Mapping[str, str] | None = None
    ) -> None:
        """`misplaced` has the advice for keys that belong in another table."""
        self.path, self.line, self.owner = path, node.line, owner
        self.nodes: dict[str, Node] = {}
        for written, inner in self.table_of(node, owner).items():
            key = written.strip().lower()
            if key not in keys:
                advice = "put a blank after the colon" if ":" in key else suggest(key, keys)
                advice = (misplaced or {}).get(key, advice)
                raise self.error(inner, f"unknown key {quoted(written)} in {owner}: {advice}")
            if key in self.nodes:
                raise self.error(inner, f"the key {key!r} is given twice, first on line {self.nodes[key].line}")
            self.nodes[key] = inner

    def __getitem__(self, key: str) -> Node:
        return self.nodes.get(key) or Node(None, self.line)

    def error(self, node: Node, message: str) -> KernreproError:
        return KernreproError(f"{self.path}:{node.line}: {message}")

    def table_of(self, node: Node, name: str) -> dict[str, Node]:
        if not isinstance(node.value, dict | None):
            raise self.error(node, f"{name} must be a table of 'key: value', with a blank after each colon")
        return node.value or {}

    def text_of(self, node: Node, name: str) -> str:
        if not isinstance(node.value, str | None) or "\0" in (node.value or ""):
            raise self.error(node, f"{name} must be one value; put it in quotes if it holds ': ' or brackets")
        return self._expand(node.value or "", node)

    def text(self, key: str) -> str:
        return self.text_of(self[key], key).strip()

    def items(self, key: str) -> list[str] | None:
        """Return the values of a list, or None when the key holds something else."""
        value = self[key].value
        return [self.text_of(item, f"each item of {key}") for item in value] if isinstance(value, list) else None

    def items_or_one(self, key: str) -> list[str]:
        items = self.items(key)
        return [self.text(key)] if items is None else items

    def words(self, key: str) -> tuple[str, ...]:
        """Return the words of a list or a string, split at commas and blanks."""
        return tuple(dict.fromkeys(re.findall(r"[^\s,，]+", " ".join(self.items_or_one(key)))))

    def beside(self, text: str) -> str:
        """Return a path as seen from the matrix. Links stay, since a virtual environment's Python is one."""
        return os.path.abspath(self.path.parent / os.path.expanduser(text))

    def _expand(self, text: str, node: Node) -> str:
        def replace(found: re.Match[str]) -> str:
            name, default = found.groups()
            if default is not None:
                return os.environ.get(name) or self._expand(default, node)
            if name not in os.environ:
                raise UnsetVariable(
                    f"{self.path}:{node.line}: {self.owner} needs the environment variable {name}: "
                    f"set it, or write ${{{name}:-default}}"
                )
            return os.environ[name]

        return VARIABLE.sub(replace, text)
