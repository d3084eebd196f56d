"""Runs as `sitecustomize` in every Python process of a command, from a copy that is first on `PYTHONPATH`.

It runs the `sitecustomize` that it hides, and then only waits for the first import of a package that hooks adapt. It
imports nothing before that, and has no annotations that an older Python would have to evaluate.
"""

import os
import sys

_SITE = os.path.dirname(__file__)
_FOLDER = os.path.dirname(_SITE)
_PACKAGE = "_kernrepro_guest"
_ADAPTED = ("torch", "triton", "jax", "pypto")
#: On a compile stack a hook rewrites scripts and tests, so it must be there before they are loaded.
_REWRITES = os.path.exists(os.path.join(_FOLDER, "rewrites"))


class _Waiting:
    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if not (name in _ADAPTED or (_REWRITES and name == "_pytest")) or not _install_hooks():
            return None
        import importlib.util

        return importlib.util.find_spec(name)  # The hooks have added finders of their own.


def _install_hooks() -> bool:
    if _PACKAGE in sys.modules:  # They are installed, or this is a case of kernrepro, which has its own.
        return False
    sys.path.insert(0, _FOLDER)
    try:
        hooking = __import__(_PACKAGE + ".command.hooking", fromlist=["install"])
    except ImportError:  # The command has ended, and its folder is gone.
        return False
    finally:
        sys.path.remove(_FOLDER)
    hooking.install(_FOLDER)
    return True


def _script_names_an_adapted_package() -> bool:
    if not (sys.argv[0].endswith(".py") and os.path.isfile(sys.argv[0])):
        return False
    with open(sys.argv[0], "rb") as script:
        source = script.read()
    return any(name.encode() in source for name in _ADAPTED)


def _start() -> None:
    is_supported = sys.version_info >= (3, 8)
    if is_supported and _REWRITES and _script_names_an_adapted_package():
        _install_hooks()
    elif is_supported:
        sys.meta_path.insert(0, _Waiting())  # type: ignore[arg-type]
    ours, place = sys.modules.pop(__name__), sys.path.index(_SITE)
    sys.path.remove(_SITE)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)
        sys.path.insert(place, _SITE)  # Some programs make their workers' PYTHONPATH from this list.


if __name__ == "sitecustomize":
    _start()
