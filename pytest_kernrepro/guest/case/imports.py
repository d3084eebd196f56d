"""Lets a hook adapt a package without importing it ahead of the script.

Importing early would change the result of a script that sets `os.environ` before its imports.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any, Callable

#: Takes a source and its file's name.
Compiler = Callable[[str, str], CodeType]

_waiting: dict[str, list[Callable[[Any], object]]] = {}


def after(name: str, callback: Callable[[Any], object]) -> None:
    """Call `callback(module)` once `name` has been imported: now, if it already is."""
    if name in sys.modules:
        callback(sys.modules[name])
        return
    _waiting.setdefault(name, []).append(callback)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def compile_siblings(folder: str, compile_script: Compiler) -> None:
    """Have the modules that travel with the script compiled as it is. The last caller wins."""

    class Finder:
        def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
            stem = os.path.join(folder, *name.split("."))
            if not any(os.path.isfile(stem + ending) for ending in (".py", "/__init__.py")):
                return None
            spec = PathFinder.find_spec(name, path)
            if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
                spec.loader = CompilingLoader(name, spec.origin, spec.origin, compile_script)
            return spec

    sys.meta_path.insert(0, Finder())


class CompilingLoader(SourceFileLoader):
    """Loads the module at `path` by giving the text of `source_path` to another compiler."""

    def __init__(self, name: str, path: str, source_path: str, compiler: Compiler) -> None:
        super().__init__(name, path)
        self._source_path, self._compiler = source_path, compiler

    def get_code(self, fullname: str) -> CodeType:
        source = SourceFileLoader(fullname, self._source_path).get_source(fullname)
        return self._compiler(source or "", self._source_path)


class _Finder:
    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _waiting or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.discard(name)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for the real loader until the module is executed."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._real: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._real
        self._real.exec_module(module)
        for callback in _waiting.pop(self._spec.name, []):
            callback(sys.modules.get(self._spec.name, module))


_FINDER = _Finder()
