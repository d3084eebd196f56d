"""Finds the pytest project that a test file belongs to, and the project's files that its tests need."""

from __future__ import annotations

import configparser
import functools
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from pytest_kernrepro.corpus.testfile import is_test_file
from pytest_kernrepro.files.parsers import tomllib
from pytest_kernrepro.files.text import MIB, read_bytes, read_text
from pytest_kernrepro.model import KernreproError

#: The most that is sent to a stack behind a launcher.
MAX_SENT = 64 * MIB

#: The folder in the results that holds copies of the projects which only a stack's machine has.
COPIES = ".trees"

_MAX_FILE = 8 * MIB
#: Pytest's configuration files in the order in which it tries them, each with the section that it needs.
_INI_FILES = {
    "pytest.toml": "pytest",
    ".pytest.toml": "pytest",
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}
#: Any of these may mark a project's root.
ROOT_FILES = (*_INI_FILES, "setup.py")
_NOT_SEARCHED = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "__pycache__")
_IMPORT = re.compile(r"\b(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(?:\(([^)]*)|([\w., \t]+))")
_QUOTED_NAME = re.compile(r"""["']([\w./-]{1,200})["']""")


@dataclass(frozen=True)
class Project:
    """A folder whose tests share one pytest configuration."""

    root: Path
    ini: Path | None = None
    options: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # each value of the ini file, as words

    def names_tests(self, path: Path) -> bool:
        """Whether pytest looks for tests in a file of this name."""
        patterns = self.options.get("python_files", ("test_*.py", "*_test.py"))
        return any(fnmatch(str(path), f"*/{each}") if "/" in each else fnmatch(path.name, each) for each in patterns)

    def folders_down_to(self, path: Path) -> list[Path]:
        """Return the root, and each folder between it and the file."""
        return [folder for folder in reversed(path.parents) if folder.is_relative_to(self.root)]

    def tests_folder(self, path: Path) -> Path:
        """Return the folder that holds a test file's helpers and data, as opposed to the code under test."""
        below_root = self.folders_down_to(path)[1:]
        return next((folder for folder in below_root if folder.name.lower().startswith("test")), path.parent)


@functools.cache
def project_of(folder: Path) -> Project:
    """Return the project of the tests in a folder, found as pytest finds its `rootdir`."""
    is_copy = COPIES in folder.parts
    upwards = [each for each in (folder, *folder.parents) if COPIES in each.parts[:-1] or not is_copy]
    for each in upwards:
        for name, section in _INI_FILES.items():
            if os.path.isfile(each / name) and (options := _options(each / name, section)) is not None:
                return Project(each, each / name, options)
    for each in upwards:
        if os.path.isfile(each / "setup.py") or os.path.isfile(each / "pyproject.toml"):
            return Project(each)
    if folder.is_relative_to(Path.cwd()) and not is_copy:
        return Project(Path.cwd())
    while os.path.isfile(folder / "__init__.py") or os.path.isfile(folder.parent / "conftest.py"):
        if folder == folder.parent:
            break
        folder = folder.parent
    return Project(folder)


def _options(path: Path, section: str) -> dict[str, tuple[str, ...]] | None:
    """Return the file's pytest options, or None if it is no configuration of pytest's."""
    table: Any = None
    try:
        text = read_text(path, _MAX_FILE)
        if path.suffix == ".toml":
            table = functools.reduce(lambda outer, key: outer[key], section.split("."), tomllib.loads(text))
            table = dict(table.get("ini_options", table))
        else:
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            parser.read_string(text)
            table = dict(parser[section])
    except (KernreproError, configparser.Error, LookupError, ValueError, TypeError, AttributeError):
        # If the file is broken, the stack's pytest will say where.
        return {} if "pytest" in path.name else None
    return {key: tuple(map(str, v) if isinstance(v, list) else str(v).split()) for key, v in table.items()}


def is_suite(folder: Path) -> bool:
    """Whether pytest would find tests in the folder or below it."""
    for path in python_files_under(folder):
        project = project_of(path.parent)
        if project.names_tests(path):
            source = text_in(path)
            own_names = "python_functions" in project.options or "python_classes" in project.options
            if own_names or is_test_file(_without_main(source), path.name):
                return True
    return False


def _without_main(source: str) -> str:
    """Return the part of a file that runs when pytest imports it."""
    return re.sub(r"^if +__name__ *== *.__main__.*\n?(?:(?:[ \t#].*)?\n|[ \t].*)*", "", source, flags=re.MULTILINE)


def python_files_under(folder: Path) -> Iterator[Path]:
    return (path for path in files_under(folder) if path.suffix == ".py")


def files_under(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        searched = (name for name in folders if not any(fnmatch(name, pattern) for pattern in _NOT_SEARCHED))
        folders[:] = sorted(name for name in searched if not os.path.exists(os.path.join(parent, name, "pyvenv.cfg")))
        yield from (Path(parent, name) for name in sorted(names))


def text_in(path: Path) -> str:
    """Return a file's text, or "" if it cannot be read. Whatever needs the file will report that."""
    try:
        return read_text(path, _MAX_FILE) if os.path.isfile(path) else ""
    except KernreproError:
        return ""


def loaded_first(path: Path) -> list[str]:
    """Return the text of each `__init__.py` and `conftest.py` that pytest runs before a test file, in that order."""
    return [text_in(each) for each in _starting_files(path)]


def _starting_files(path: Path) -> list[Path]:
    folders = project_of(path.parent).folders_down_to(path)
    files = (folder / name for folder in folders for name in ("__init__.py", "conftest.py"))
    return [each for each in files if os.path.isfile(each)]


@functools.lru_cache(maxsize=8)
def modules_needed(path: Path, source: str) -> Mapping[Path, str]:
    """Return the project's Python files that run with a test file: its conftests, and all that they or it import."""
    project = project_of(path.parent)
    places = [*project.folders_down_to(path), *(project.root / each for each in project.options.get("pythonpath", ()))]
    found: dict[Path, str] = {}
    plugins = " ".join(f"import {word.removeprefix('-p')};" for word in project.options.get("addopts", ()))
    pending = [*_starting_files(path), *_imported(f"{source}\n{plugins}", path, places)]
    while pending:
        module = Path(os.path.normpath(pending.pop()))
        if module not in found and module != path and module.is_relative_to(project.root):
            found[module] = text_in(module)
            pending += _imported(found[module], module, places)
    return found


def _imported(source: str, path: Path, places: list[Path]) -> Iterator[Path]:
    """Yield the files that the source may import. It is not parsed, since the stack's Python may be newer than ours."""
    wanted = [("", name) for name in _QUOTED_NAME.findall(source)] if "pytest_plugins" in source else []
    for dots, origin, bracketed, plain in _IMPORT.findall(source):
        names = (part.split() for part in re.sub("#.*", "", bracketed or plain).split(","))
        wanted += [(dots, f"{origin}.{words[0]}".strip(".")) for words in names if words] or [(dots, origin)]
    for dots, name in set(wanted):
        for place in path.parents[len(dots) - 1 : len(dots)] if dots else places:
            for part in filter(None, name.split(".")):
                yield from filter(os.path.isfile, (place / f"{part}.py", place / part / "__init__.py"))
                place = place / part
                if not os.path.isdir(place):
                    break


@functools.lru_cache(maxsize=2)
def _data_in(folder: Path, *, is_root: bool) -> tuple[Path, ...]:
    nearby = folder.iterdir() if is_root else files_under(folder)
    return tuple(each for each in nearby if each.suffix != ".py" and not each.name.startswith("."))


@functools.lru_cache(maxsize=2)
def files_to_send(path: Path, source: str) -> Mapping[str, str]:
    """Return what a machine without the project needs to run a test file, by each file's path under the root.

    That is the modules, the ini file, the data in the folder of the tests, and the files and folders that they name.
    """
    project = project_of(path.parent)
    modules = modules_needed(path, source)
    folder = project.tests_folder(path)
    wanted = {path, *modules, *filter(None, [project.ini]), *_data_in(folder, is_root=folder == project.root)}
    tests = (text for each, text in modules.items() if each.is_relative_to(folder) or each.name == "conftest.py")
    for name in set(_QUOTED_NAME.findall("\n".join([source, *tests]))):
        for place in project.folders_down_to(path) if name.strip("./") else ():
            named = Path(os.path.normpath(place / name))
            if named.is_relative_to(project.root) and named != project.root:
                wanted.update(files_under(named) if os.path.isdir(named) else [named])
    sizes = {each: os.path.getsize(each) for each in wanted if os.path.isfile(each)}
    if sum(sizes.values()) > MAX_SENT:
        raise KernreproError(
            f"{path}: with the project's files that it may need, such as {max(sizes, key=sizes.__getitem__)}, it is "
            f"larger than the {MAX_SENT // MIB} MiB that go through a launcher: run kernrepro on the stack's machine"
        )
    return {
        each.relative_to(project.root).as_posix(): read_bytes(each, MAX_SENT).decode("utf-8", "surrogateescape")
        for each in sorted(sizes)
    }
