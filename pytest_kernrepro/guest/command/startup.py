"""Runs as `sitecustomize` in every Python process of a command, from a copy that is first on `PYTHONPATH`.

It runs the `sitecustomize` that it hides, and then only waits for the first import of a package that hooks adapt. It
imports nothing before that, and has no annotations that an older Python would have to evaluate.
"""

import os
import sys

_SITE = os.path.dirname(__file__)
_PACKAGE = "_kernrepro_guest"
_ADAPTED = ("torch", "triton", "jax", "pypto")


class _Waiting:
    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in _ADAPTED or _PACKAGE in sys.modules:  # A case of kernrepro has its own hooks.
            return None
        import importlib.util

        folder = os.path.dirname(_SITE)
        sys.path.insert(0, folder)
        try:
            importlib.import_module(_PACKAGE)
        except ImportError:  # The command has ended, and its folder is gone.
            return None
        finally:
            sys.path.remove(folder)
        importlib.import_module(_PACKAGE + ".command.hooking").install(folder)
        return importlib.util.find_spec(name)


def _start() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != _SITE]
    if sys.version_info >= (3, 8):
        sys.meta_path.insert(0, _Waiting())  # type: ignore[arg-type]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    _start()
