"""Sets up `.venv` in this checkout, with pinned versions, and runs something in it.

    python3 ci/bootstrap.py cpu   [pytest's options]   the reproducers, on the CPU
    python3 ci/bootstrap.py test  [pytest's options]   the project's own tests
    python3 ci/bootstrap.py lint                       ruff, mypy and the import rules
    python3 ci/bootstrap.py setup                      only install what `cpu` needs

The Python that runs this file is left as it is, so a vendor's torch is never touched.
"""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PINS = ROOT / "ci" / "pins.txt"
VENV = ROOT / ".venv"
PYTHON = str(VENV / "bin" / "python")

TORCH = "torch==2.13.0"
CPU_WHEELS = "https://download.pytorch.org/whl/cpu"
TO_RUN = [TORCH, "triton; sys_platform == 'linux'", "jax", "numpy", "hatchling", "editables"]
TO_TEST = ["hypothesis", "jsonschema", "playwright", "grimp"]
TO_LINT = ["ruff", "mypy", "types-PyYAML", "import-linter"]

#: These would let another environment's packages into ours, or send ours elsewhere.
_LEAKS = ("PYTHONPATH", "PYTHONHOME", "PIP_USER", "PIP_TARGET", "PIP_PREFIX")


def main(arguments: list[str]) -> int:
    command, rest = (arguments[0], arguments[1:]) if arguments else ("", [])
    if command not in ("cpu", "test", "lint", "setup"):
        sys.exit(__doc__)
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit(f"{sys.executable} is too old: run this with Python 3.10 or later")
    for name in (*_LEAKS, "PYTHONDONTWRITEBYTECODE"):  # With no bytecode, every process would compile torch anew.
        os.environ.pop(name, None)
    os.environ["PATH"] = f"{VENV / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    os.chdir(ROOT)
    set_up({"test": TO_TEST, "lint": TO_TEST + TO_LINT}.get(command, []))
    if command == "lint":
        checks = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"])
        return max([subprocess.call(check) != 0 for check in checks])
    if command == "setup":
        return 0
    named = any(os.path.exists(argument.partition("::")[0]) for argument in rest)
    in_parallel = ["-n", "auto", "--maxprocesses=4", "--dist=worksteal"]
    options = ["--device=cpu"] if command == "cpu" else in_parallel + ["tests"] * (not named)
    return os.execv(PYTHON, [PYTHON, "-m", "pytest", *options, *rest])


def set_up(extras: list[str]) -> None:
    """A stamp is written last, so a set-up that was interrupted is done again."""
    if not _stamp([]).exists() or not os.path.exists(PYTHON):
        print(f"Setting up {VENV}. This takes a few minutes, once.", flush=True)
        if VENV.exists() and not (VENV / "kernrepro").is_dir():
            sys.exit(f"{VENV} was not made by this script: move it away, or run `pytest` in it yourself")
        (VENV / "kernrepro").mkdir(parents=True, exist_ok=True)
        for old in (VENV / "kernrepro").iterdir():
            old.unlink()
        if subprocess.call([sys.executable, "-m", "venv", str(VENV)]):
            sys.exit("this Python cannot make a virtual environment: on Debian and Ubuntu, install python3-venv")
        _prefer_cpu_torch()
        _install(*TO_RUN)
        _install("--no-build-isolation", "--editable", str(ROOT))
        _stamp([]).touch()
    if not _stamp(extras).exists():
        _install(*extras)
        _stamp(extras).touch()


def _stamp(extras: list[str]) -> Path:
    wanted = [ROOT, sys.version, TO_RUN, extras, PINS.read_text(), (ROOT / "pyproject.toml").read_text()]
    return VENV / "kernrepro" / hashlib.sha256(repr(wanted).encode()).hexdigest()[:16]


def _prefer_cpu_torch() -> None:
    """On Linux, PyPI's torch brings gigabytes of CUDA. Ask pip's own sources for a CPU build, and then PyTorch."""
    if sys.platform != "linux":
        return
    for source in ([], ["--index-url", CPU_WHEELS, "--retries=1", "--timeout=20"]):
        if not _pip("--no-deps", *source, f"{TORCH}+cpu"):
            return
    print("No CPU build of torch can be had from here, so the default one is installed. It is much larger.", flush=True)


def _install(*arguments: str) -> None:
    if complaint := _pip("--constraint", str(PINS), *arguments):
        sys.exit(f"{complaint}\npip could not install the pinned versions: check its configuration, and run this again")


def _pip(*arguments: str) -> str:
    """Install with pip, and return what it said if it failed. Python compiles the few modules that are used later."""
    options = ["--quiet", "--no-user", "--no-compile", "--disable-pip-version-check"]
    command = [PYTHON, "-m", "pip", "install", *options, *arguments]
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace")
    return (done.stderr.strip()[-2000:] or "pip was killed") if done.returncode else ""


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
