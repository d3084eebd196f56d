"""Finds and hashes the code that this Python imports from source trees, whose version number says nothing of it."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import sys
from typing import Iterator, NamedTuple
from urllib.parse import unquote, urlsplit

from ..common import installed
from ..common.files import text
from ..wire import CHECKOUT, EDITABLE
from .fingerprints import fingerprints

#: What lies at the top of a project and is no part of its library. Our own package never runs in a case.
_NOT_LIBRARY = re.compile(r"conftest|setup|noxfile|tests?|test_.*|.*_test|docs|examples|benchmarks|pytest_kernrepro")
_MODULE = re.compile(r"([^\W\d]\w*)(?:\.py|(?:\.[\w-]+)?\.so)")
_CODE = re.compile(r".*\.(?:py|so[.\d]*|c|cc|cpp|cu|cuh|h|hpp|hip|bc|ll|mlir|ptx|jinja2?|j2)")
#: Matches the path of a settings file within a tree, unless a word in it suggests that runs write it.
_SETTINGS = re.compile(r"(?!.*(?<![a-z])(?:cache|log|output|result|te?mp)s?(?![a-z])).*\.(?:json|ya?ml|toml)", re.I)


class Tree(NamedTuple):
    """Names a package or module that is imported from outside every installation."""

    name: str  # such as "checkout jax"
    path: str


def find(distributions: dict[str, installed.Distribution]) -> list[Tree]:
    """Return the editable installs, and whatever `sys.path` offers that no distribution in its folder accounts for."""
    folders = search_path()
    offered = {folder: modules_in(folder) for folder in folders}
    trees = {path: f"{EDITABLE} {name}" for name, dist in distributions.items() for path in _editable(name, dist)}
    for place, folder in enumerate(folders):
        if os.path.isfile(folder) and not is_installation(folder):  # a zip file
            trees[folder] = f"{CHECKOUT} {os.path.basename(folder)}"
        later = {module for other in folders[place + 1 :] for module in offered[other]}
        modules = {module for module in offered[folder] if module in later or not is_installation(folder)}
        for module in sorted(modules and modules - _installed_modules(folder, folders[place + 1 :])):
            path = os.path.realpath(offered[folder][module])
            is_plain_folder = os.path.isdir(path) and not os.path.exists(os.path.join(path, "__init__.py"))
            if _NOT_LIBRARY.fullmatch(module) or (is_plain_folder and module not in later):
                continue
            if path in _imported_from(module):
                trees.setdefault(path, f"{CHECKOUT} {_distribution_of(module, distributions)}")
    return sorted(Tree(name, path) for path, name in trees.items())


def hashes(trees: list[Tree]) -> dict[str, str]:
    """Return a hash of the code and settings for each tree's name. It does not depend on where the tree lies."""
    files: dict[str, list[tuple[str, str]]] = {}
    for name, path in trees:
        for file, value in fingerprints(code_files(path, with_settings=True)).items():
            files.setdefault(name, []).append((os.path.relpath(file, path), value))
    return {name: hashlib.sha256(json.dumps(sorted(each)).encode()).hexdigest()[:16] for name, each in files.items()}


def code_files(path: str, *, with_settings: bool = False) -> Iterator[str]:
    """Yield a tree's sources, libraries and programs, in a fixed order."""
    if os.path.isfile(path):
        yield path
    visited = set()
    for folder, folders, names in os.walk(path, followlinks=True):
        visited.add(os.path.realpath(folder))
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith((".", "__pycache__")) and not _leads_back(os.path.join(folder, name), visited)
        ]
        for name in sorted(names):
            file = os.path.join(folder, name)
            is_program = "." not in name and os.access(file, os.X_OK)
            is_setting = with_settings and _SETTINGS.fullmatch(file[len(path) :])
            if (
                not name.startswith(".")
                and (is_program or is_setting or _CODE.fullmatch(name))
                and os.path.isfile(file)
            ):
                yield file


def _leads_back(folder: str, visited: set[str]) -> bool:
    """Return whether this is a link to a folder that was visited, or to one above it."""
    if not os.path.islink(folder):
        return False
    target = os.path.join(os.path.realpath(folder), "")
    return any(f"{each}/".startswith(target) for each in visited)


def search_path() -> list[str]:
    """Return `sys.path` without the standard library and the case's own folder."""
    library = os.path.dirname(os.path.realpath(os.__file__))
    left_out = (library, os.path.join(library, "lib-dynload"), os.getcwd())
    return [path for path in dict.fromkeys(map(os.path.abspath, sys.path)) if os.path.realpath(path) not in left_out]


def modules_in(folder: str) -> dict[str, str]:
    """Return the path of each module and package that a folder may offer, by name."""
    found: dict[str, str] = {}
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            module = _MODULE.fullmatch(entry.name)
            if module:
                found.setdefault(module[1], entry.path)
            elif entry.name.isidentifier() and entry.name != "__pycache__" and entry.is_dir():
                is_package = os.path.exists(os.path.join(entry.path, "__init__.py"))
                if is_package or entry.name not in found:
                    found[entry.name] = entry.path
    return found


def is_installation(path: str) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.split(os.sep)))


def _imported_from(module: str) -> list[str]:
    spec = installed.spec(module)
    paths = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return [os.path.realpath(path) for path in paths if os.path.exists(path)]


def _installed_modules(folder: str, later: list[str]) -> set[str]:
    """Return the modules of the distributions in a folder. The `.egg-info` that a build leaves in a tree is none."""
    infos = [info for info in installed.metadata_in(folder) if info.endswith(".dist-info") or is_installation(folder)]
    return {module for info in infos if not _is_rebuild(info, later) for module in _modules_of(info)}


def _is_rebuild(info: str, later: list[str]) -> bool:
    """Return whether a distribution hides one of the same name and version, and may hold other code."""
    twins = [os.path.join(folder, os.path.basename(info)) for folder in later]
    twin = next(filter(os.path.isdir, twins), None)
    if twin is None or is_installation(info):
        return False
    sources = installed.recorded_sources(info)
    return not sources or sources != installed.recorded_sources(twin)


def _modules_of(info: str) -> set[str]:
    own = re.split(r"-|\.(?:dist|egg)-info", os.path.basename(info))[0]
    recorded = re.findall(r"^\w+(?=[/.])", text(os.path.join(info, "RECORD")), re.M)
    return {own, own.lower(), *recorded, *text(os.path.join(info, "top_level.txt")).split()}


def _distribution_of(module: str, distributions: dict[str, installed.Distribution]) -> str:
    """Return the name of the distribution that a module hides, or else the module's own."""
    name = module.lower().replace("_", "-")
    if name in distributions:
        return name
    return next((other for other, dist in distributions.items() if module in _modules_of(dist.info)), module)


def _editable(name: str, distribution: installed.Distribution) -> list[str]:
    """Return where the modules of an editable install lie. An import hook may map them to any place in its project."""
    try:
        origin = json.loads(text(os.path.join(distribution.info, "direct_url.json")))
        project = os.path.realpath(unquote(urlsplit(origin["url"]).path)) if origin["dir_info"]["editable"] else ""
    except (ValueError, LookupError, TypeError):
        return []
    if not project:
        return []
    packages = [
        module
        for folder in (project, os.path.join(project, "src"))
        for module, path in modules_in(folder).items()
        if os.path.exists(os.path.join(path, "__init__.py"))
    ]
    modules = {name.replace("-", "_"), *_modules_of(distribution.info), *packages}
    paths = [path for module in modules if not _NOT_LIBRARY.fullmatch(module) for path in _imported_from(module)]
    return [path for path in paths if path.startswith(project + os.sep) and not is_installation(path)]
