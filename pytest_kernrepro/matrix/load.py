"""Finds and reads `matrix.yaml`, and picks the stacks that `--device` names."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from pytest_kernrepro import vendors
from pytest_kernrepro.files.text import MIB, quoted, read_text, suggest
from pytest_kernrepro.files.yaml_fields import Fields, UnsetVariable
from pytest_kernrepro.files.yaml_nodes import read_document
from pytest_kernrepro.matrix.stack import NAME, STACK_KEYS, read_stack, read_tags
from pytest_kernrepro.model import Configs, KernreproError, Stack

MAX_MATRIX = MIB
#: The last is for a repository whose matrix.yaml belongs to something else.
FILE_NAMES = ("matrix.yaml", "matrix.yml", "kernrepro.yaml")
MATRIX_KEYS = ("version", "repros", "results", "xfail", "vendors", "stacks")


@dataclass(frozen=True)
class IncompleteStack:
    """A stack that needs an environment variable which is not set. That matters only if it is selected."""

    tags: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class Matrix:
    path: Path | None  # None when the project has none, and the shipped one stands in
    repros: Path
    results: Path
    stacks: Mapping[str, Stack]
    incomplete: Mapping[str, IncompleteStack] = field(default_factory=dict)
    lines: Mapping[str, int] = field(default_factory=dict, compare=False)  # of each stack, by its name in lower case
    xfail: Path | None = None  # the known failures of tests; None means the nearest kernrepro-xfail.toml


def load_matrix(path: Path) -> Matrix:
    """Read a matrix. From then on this process knows the vendors that it declares, in place of another matrix's."""
    path = Path(os.path.abspath(path))
    misplaced = dict.fromkeys(STACK_KEYS, "indent it under a stack's name")
    top = Fields(path, read_document(read_text(path, MAX_MATRIX), path), MATRIX_KEYS, "the matrix", misplaced)
    if (version := top.text("version")) not in ("", "1", "1.0"):
        raise top.error(top["version"], f"this pytest-kernrepro reads version 1, not {quoted(version)}: upgrade it")
    _declare_vendors(top)
    stacks: dict[str, Stack] = {}
    incomplete: dict[str, IncompleteStack] = {}
    lines: dict[str, int] = {}
    for name, node in top.table_of(top["stacks"], "stacks").items():
        if not NAME.fullmatch(name):
            raise top.error(node, f"the stack name {quoted(name)} must be at most 100 letters, digits and _ . + = @ -")
        if name.lower() in STACK_KEYS and not isinstance(node.value, dict):
            raise top.error(node, f"{name} would be read as a stack here: indent it under a stack's name")
        if name.lower() in lines:
            raise top.error(node, f"the stack {name} is given twice, first on line {lines[name.lower()]}")
        lines[name.lower()] = node.line
        fields = Fields(path, node, STACK_KEYS, f"the stack {name}")
        try:
            stacks[name] = read_stack(name, fields)
        except UnsetVariable as error:
            incomplete[name] = IncompleteStack(read_tags(fields), str(error))
    repros, results = (Path(top.beside(top.text(key) or key)) for key in ("repros", "results"))
    xfail = Path(top.beside(top.text("xfail"))) if top.text("xfail") else None
    return Matrix(path, repros, results, stacks, incomplete, lines, xfail)


def _declare_vendors(top: Fields) -> None:
    vendors.declare({}, {})
    if top["vendors"].value is not None:
        from pytest_kernrepro.matrix.declared import read_vendors  # most matrices declare none

        vendors.declare(*read_vendors(top))


def find_matrix(explicit: Path | None, start: Path) -> Matrix:
    """Return the matrix that `locate` finds, or else the shipped stacks and reproducers."""
    path = locate(explicit, start)
    if path:
        return load_matrix(path)
    return replace(_shipped_matrix(), path=None, results=Path(os.path.abspath(start), "results"))


def locate(explicit: Path | None, start: Path) -> Path | None:
    """Return the named file, or the named folder's matrix, or else the nearest one at or above `start`."""
    start = Path(os.path.abspath(start))
    if explicit is None:
        return next(filter(None, map(matrix_in, (start, *start.parents))), None)
    path = start / os.path.expanduser(explicit)
    if os.path.isdir(path):
        return matrix_in(path) or path / FILE_NAMES[0]
    return path


def matrix_in(folder: Path) -> Path | None:
    return next((folder / name for name in FILE_NAMES if _is_our_matrix(folder / name)), None)


def _is_our_matrix(path: Path) -> bool:
    """Tell our matrix from a CI system's file of that name. This goes by the text, so a broken matrix counts too."""
    if not os.path.isfile(path):
        return False
    try:
        text = read_text(path, MAX_MATRIX)
    except KernreproError:
        return (path.parent / "repros").is_dir()

    def has(key: str) -> bool:
        return re.search(rf"(?i)(?<![\w-]){key}[\"']?[ \t]*[:：]", text) is not None

    if has("stacks") or has("repros") or (has("vendors") and (has("marker") or has("torch_device"))):
        return True
    return has("version") and (has("vendor") or (path.parent / "repros").is_dir())


def shipped_folder() -> Path:
    """Return the folder of the shipped matrix and reproducers: in a wheel, or in an editable checkout."""
    package = Path(__file__).resolve().parent.parent
    in_wheel = package / "shipped"
    return next((folder for folder in (in_wheel, package.parent) if (folder / "matrix.yaml").is_file()), in_wheel)


def _shipped_matrix() -> Matrix:
    path = shipped_folder() / "matrix.yaml"
    return load_matrix(path) if path.is_file() else Matrix(None, path.with_name("repros"), Path(), {})


def select(matrix: Matrix, spec: str | None, configs: Configs | None = None) -> tuple[Stack, ...]:
    """Return the stacks that a comma-separated list of names, tags and globs means, each once.

    `configs` replaces the setting of each compile stack among them.
    """
    words = re.findall(r"[^\s,，]+", (vendors.present() or "cpu") if spec is None else spec)
    if not words:
        raise KernreproError("--device is empty: name a stack, such as --device=cpu")
    stacks = {stack.name: stack for word in words for stack in _stacks_named(word, matrix)}.values()
    return tuple(replace(stack, configs=configs) if configs and stack.mode == "compile" else stack for stack in stacks)


def _stacks_named(word: str, matrix: Matrix) -> list[Stack]:
    tags = {name: stack.tags for name, stack in matrix.stacks.items()}
    tags.update({name: stack.tags for name, stack in matrix.incomplete.items()})
    names = [name for name in tags if name.lower() == word.lower()] or [
        name for name in tags if any(fnmatchcase(each.lower(), word.lower()) for each in (name, *tags[name]))
    ]
    for name in names:
        if name in matrix.incomplete:
            raise KernreproError(matrix.incomplete[name].reason)
    if names:
        return [matrix.stacks[name] for name in names]
    vendor = vendors.named(word)
    if vendor is None:
        choices = dict.fromkeys([*tags, *(tag for each in tags.values() for tag in each), *vendors.names()])
        where = f" in {matrix.path}" if matrix.path else ""
        raise KernreproError(f"no stack, tag or vendor matches {quoted(word)}{where}: {suggest(word, choices)}")
    if vendor in map(str.lower, tags):
        return _stacks_named(vendor, matrix)
    return [Stack(vendor, vendor, vendors.default_mode(vendor))]
