"""Finds the reproducers in a folder, and the files that are sent to a stack with each."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

from pytest_kernrepro.corpus import ir
from pytest_kernrepro.corpus.block import find_block
from pytest_kernrepro.corpus.header import holds_tests, parse
from pytest_kernrepro.corpus.named import named_by, named_in
from pytest_kernrepro.corpus.pasted import as_python
from pytest_kernrepro.corpus.project import modules_needed, text_in
from pytest_kernrepro.corpus.search import holds_only_scripts, matching, names_in
from pytest_kernrepro.files.text import MIB, decode, read_bytes
from pytest_kernrepro.guest.common import carried
from pytest_kernrepro.model import KernreproError, Repro, Script, digest

MAX_SCRIPT = 8 * MIB
MAX_BUNDLE = 64 * MIB

COOKIE = re.compile(r"\A((?:[ \t\f]*(?:#.*)?\n)??[ \t\f]*#.*?coding[:=][ \t]*)([-\w.]+)", re.ASCII)
_NAMES_A_MODULE = re.compile(r"""\.py["']|import_module|__import__""")
_IMPORT = re.compile(r"\b(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+\(?([\w., \t]+)")


def is_repro(path: Path, folder: Path) -> bool:
    """Whether `discover(folder)` would list this path."""
    *folders, name = path.relative_to(folder).parts if path.is_relative_to(folder) and path != folder else ("",)
    return bool(name) and _is_listed(path) and not any(part.startswith(("_", ".")) for part in folders)


def _is_listed(path: Path) -> bool:
    name = path.name
    if name.endswith(ir.SUFFIXES):  # Without a header, it is the data of a script beside it.
        return name[0] not in "_." and ir.has_header(text_in(path))
    # `__init__.py` is listed so that loading it can refuse it.
    return name == "__init__.py" or (name.endswith(".py") and name[0] not in "_." and name != "conftest.py")


def discover(folder: Path) -> list[Path]:
    return sorted((path for path in _walk(folder, ("_", ".")) if _is_listed(path)), key=lambda path: path.parts)


def _walk(folder: Path, hidden: tuple[str, ...]) -> Iterator[Path]:
    visited = set()
    for root, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(root)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(hidden))
        base = Path(root)
        yield from (base / name for name in names)


def path_of(id: str, folder: Path) -> Path:
    """Return where the reproducer with an id lies, or would lie. The id of an IR file keeps its suffix."""
    script = folder / f"{id}.py"
    return folder / id if id.endswith(ir.SUFFIXES) and not os.path.isfile(script) else script


def repro_id(path: Path, folder: Path) -> str:
    """Return the path under the folder without `.py`, or the stem of a script from elsewhere."""
    for normal in (os.path.abspath, os.path.realpath):
        inner, outer = normal(path), os.path.join(normal(folder), "")
        if inner.startswith(outer):
            return inner[len(outer) :].removesuffix(".py")
    return path.stem


def load(path: Path, id: str, known: Collection[str] = ()) -> Repro:
    if path.name == "__init__.py":
        raise KernreproError(f"{path}:1: pytest would import this file on the host: delete it, reproducers need none")
    return parse(script_in(read_source(path), path), path, id, known)


def script_in(text: str, path: Path) -> str:
    """Return the plain Python that runs for a file with this text."""
    return ir.as_script(text, path) if ir.is_ir(text, path) else as_python(text, path)


def read_source(path: Path) -> str:
    """Return a Python file's text, with a coding line that is right for UTF-8."""
    if not os.path.isfile(path):
        raise KernreproError(f"{path}: {'is not a plain file' if os.path.exists(path) else 'there is no such file'}")
    data = read_bytes(path, MAX_SCRIPT)
    source = decode(data, declared_encoding(data))
    if "\0" in source:
        raise KernreproError(f"{path}:1: this is not a text file: save the script as UTF-8")
    cookie = COOKIE.match(source)
    if cookie and cookie[2].lower() not in ("utf-8", "utf8"):
        return f"{cookie[1]}utf-8{source[cookie.end() :]}"
    return source


def declared_encoding(data: bytes) -> str | None:
    """Return what the coding cookie says, if Python could have read the cookie in that encoding."""
    cookie = COOKIE.match(data[:1024].decode("latin-1").replace("\r\n", "\n").replace("\r", "\n"))
    try:
        return cookie[2] if cookie and b"# coding".decode(cookie[2]) == "# coding" else None
    except (LookupError, ValueError):
        return None


def files_of(repro: Repro) -> dict[str, str]:
    """Return the script and the files beside it that it may need, by relative path.

    Files that are not Python are kept byte for byte: `carried.bytes_of` gives their bytes.
    """
    private = _private_names(repro.path.parent)
    return _with_private_modules(repro, private, _own_files(repro, private), [])


def _with_private_modules(repro: Repro, private: list[str], files: dict[str, str], more: list[Path]) -> dict[str, str]:
    pending = [repro.path.parent / name for name in private if name.endswith(".py")] + more
    return _gather(repro, files, pending, lambda _, source: _needed_by(source, repro.path.parent, private))


def own_files(repro: Repro) -> dict[str, str]:
    """Return the script and the files that it names. A run takes every `_` module; a copy for others must not."""
    return _own_files(repro, _private_names(repro.path.parent))


def _own_files(repro: Repro, private: list[str]) -> dict[str, str]:
    folder, name = repro.path.parent, repro.path.name

    def data(globs: Iterable[str]) -> list[Path]:
        # A glob such as `*` could take a whole home folder along.
        narrow = (each for each in globs if re.search(r"[^*?./]", each))
        return [folder / found for each in sorted(narrow) for found in matching(repro.path, each)]

    def needs(name: str, source: str) -> list[Path]:
        may_name_a_file = _NAMES_A_MODULE.search(source) or not holds_only_scripts(folder)
        return _needed_by(source, folder, private) + data(named_in(source, name) if may_name_a_file else ())

    return _gather(repro, {name: repro.source}, needs(name, repro.source) + data(named_by(repro.cases)), needs)


def _gather(
    repro: Repro, files: dict[str, str], pending: list[Path], needs: Callable[[str, str], list[Path]]
) -> dict[str, str]:
    """Add the pending files to `files`, and whatever `needs` finds for each module among them."""
    size = sum(map(len, files.values()))
    while pending:
        path = pending.pop()
        name = path.relative_to(repro.path.parent).as_posix()
        if name in files or not os.path.isfile(path):
            continue
        size += os.path.getsize(path)
        if size > MAX_BUNDLE:
            raise KernreproError(
                f"{repro.path}: with the files beside it that it needs, such as {name}, it is larger than the limit "
                f"of {MAX_BUNDLE // MIB} MiB: install those in the stack, or give their absolute paths there"
            )
        if path.suffix == ".py":
            files[name] = read_source(path)
            pending += needs(name, files[name])
        else:
            files[name] = carried.text_of(name, read_bytes(path, MAX_BUNDLE))
    return files


def _private_names(folder: Path) -> list[str]:
    return sorted(name for name in names_in(folder) if name.startswith("_") and not name.startswith("__"))


def _needed_by(source: str, folder: Path, private: list[str]) -> list[Path]:
    """Return the paths of what the source imports and of the `_` files that it mentions. Some may not exist."""
    needed = [folder / name for name in private if re.search(rf"\b{re.escape(name.partition('.')[0])}\b", source)]
    for module in _imported(source):
        package = folder / module.partition(".")[0]
        is_package = os.path.isfile(package / "__init__.py")
        needed.append(package if is_package else folder / f"{module.replace('.', '/')}.py")
    return [file for path in needed for file in (_walk(path, (".", "__pycache__")) if os.path.isdir(path) else [path])]


def _imported(source: str) -> set[str]:
    """Find the imported modules by pattern, since the stack's Python may know syntax that the host's does not."""
    modules: set[str] = set()
    for origin, names in _IMPORT.findall(source):
        first_words = [name.split()[0] for name in names.split(",") if name.strip()]
        modules.update([origin, *(f"{origin}.{name}" for name in first_words)] if origin else first_words)
    return {module for module in modules if all(part.isidentifier() for part in module.split("."))}


def script_of(repro: Repro, files: Mapping[str, str]) -> Script:
    """Hash a reproducer. The `xfail` tables and the header's layout are left out, so accepting is not an edit."""
    header = [repro.title, repro.url, repro.timeout, repro.requires, repro.dependencies, repro.requires_python]
    cases = [vars(dataclasses.replace(case, line=0)) for case in repro.cases]
    siblings = {name: _without_header(text) for name, text in files.items() if name != repro.path.name}
    if holds_tests(repro):  # its conftests, and the project's modules that it imports, run with it
        for path, text in modules_needed(repro.path, repro.source).items():
            siblings.setdefault(os.path.relpath(path, repro.path.parent), text)
    held = ir.held_by(repro)  # The script around it is ours, and may change from one of our releases to the next.
    own = re.sub(r"\n+", "\n", held) if held else _without_header(repro.source)
    former = {name: siblings[name] for name in _formerly_hashed(repro) & siblings.keys()} if siblings else {}

    def hashed(others: Mapping[str, str]) -> str:
        return digest(json.dumps([own, header, cases, others], sort_keys=True))

    return Script(
        repro.id, repro.title, repro.url, repro.source, hashed(siblings), "" if former == siblings else hashed(former)
    )


def _formerly_hashed(repro: Repro) -> set[str]:
    """Return what the first release hashed: imported modules and `_` files, but no other data and no conftest."""
    private = _private_names(repro.path.parent)
    needed = _needed_by(repro.source, repro.path.parent, private)
    return set(_with_private_modules(repro, private, {repro.path.name: repro.source}, needed))


def _without_header(source: str) -> str:
    try:
        block = find_block(source, Path()) if source[:1] != "\0" else None  # Captured data starts so.
    except KernreproError:  # in a sibling, whose header means nothing here
        return source
    if block is None:
        return source
    lines = source.split("\n")
    return "\n".join(lines[: block.first - 1] + lines[block.last :])
