"""The hook that lets a user's command go past its checks of values on a compile stack, as a reproducer does.

It rewrites the main script, the modules beside it, and the files that pytest would have rewritten itself.
"""

from __future__ import annotations

import builtins
import os
import sys
from importlib.machinery import ModuleSpec
from types import CodeType
from typing import Any

from ....case import imports
from ....case.patch import wrap
from ....wire import NoSettings
from . import calls, rewrite

# A module that Python runs from a path has a `__spec__`, and multiprocessing would not import it in its children.
_AS_SCRIPT = "__spec__ = __package__ = None; exec(__loader__.script_code())"


def install(settings: NoSettings) -> None:
    setattr(builtins, calls.NAME, rewrite.HELPERS)
    imports.after("_pytest.assertion.rewrite", lambda pytest: wrap(pytest.AssertionRewritingHook, "exec_module", _load))
    has_started = hasattr(sys.modules["__main__"], "__file__")
    if not has_started and sys.argv[0].endswith(".py"):
        sys.path_hooks.insert(0, _MainScript)


def _load(load: Any, hook: Any, module: Any) -> None:
    path = module.__spec__.origin
    if "-packages/" in path:
        load(hook, module)
    else:
        exec(_code_of(path), vars(module))


def _code_of(path: str) -> CodeType:
    return imports.CompilingLoader("__main__", path, path, rewrite.compile_module).get_code("__main__")


class _MainScript:
    """Supplies the script's code. Python first asks its path hooks about a script, as that may be an archive."""

    def __init__(self, path: str) -> None:
        if os.path.abspath(path) != os.path.abspath(sys.argv[0]):
            raise ImportError
        self._path = path

    def find_spec(self, name: str, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, origin=self._path) if name == "__main__" else None  # type: ignore[arg-type]

    def get_code(self, name: str) -> CodeType:
        return compile(_AS_SCRIPT, "<string>", "exec", dont_inherit=True)

    def script_code(self) -> CodeType:
        """Undo what Python did for an archive, and return the rewritten script."""
        sys.path_hooks.remove(_MainScript)
        del sys.path_importer_cache[self._path]
        sys.path[0] = os.path.dirname(os.path.realpath(self._path))
        imports.compile_siblings(sys.path[0], rewrite.compile_module)
        return _code_of(self._path)
