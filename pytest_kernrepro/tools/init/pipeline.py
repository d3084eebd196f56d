"""Writes a nightly pipeline for a repository's stacks, with all that it needs in order to install us."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit
from urllib.request import url2pathname

import jinja2

from pytest_kernrepro import __version__
from pytest_kernrepro.files.text import write_atomic
from pytest_kernrepro.matrix.load import Matrix
from pytest_kernrepro.model import KernreproError, Stack

Service = Literal["github", "gitlab"]

#: Holds the script and the requirements, in the user's repository.
FOLDER = "ci/kernrepro"
PIPELINES: dict[Service, str] = {"github": ".github/workflows/kernrepro.yml", "gitlab": f"{FOLDER}/gitlab.yml"}

_TEMPLATES = Path(__file__).with_name("templates")
_FRAMEWORKS = ("torch", "triton", "jax", "jaxlib", "numpy")
_FRAMEWORKS_HEAD = """\
# What the stacks with no hardware run on. Add what your reproducers import, and raise a version to try an upgrade.
# PyPI's torch brings gigabytes of CUDA. To avoid that, add an `--extra-index-url` line for PyTorch's CPU builds.
"""


@dataclass(frozen=True)
class _Job:
    stack: str
    label: str  # of the user's own runner that it needs, or "" if any hosted runner will do


def write(root: Path, matrix: Matrix, service: Service) -> list[Path]:
    """Write the files of the pipeline that the repository does not have yet, and return them."""
    files = _plan(root, matrix, service)
    for path, data in files.items():
        write_atomic(path, data)
    return list(files)


def _plan(root: Path, matrix: Matrix, service: Service) -> dict[Path, str | bytes]:
    jobs = [_job_for(stack) for stack in matrix.stacks.values()]
    jobs += [_Job(name, name) for name in matrix.incomplete]  # Only the user's own runner has their variables.
    files: dict[Path, str | bytes] = {
        root / PIPELINES[service]: _pipeline(service, jobs or [_Job("cpu", "")]),
        root / FOLDER / "nightly.sh": (_TEMPLATES / "nightly.sh").read_bytes(),
        root / FOLDER / "frameworks.txt": _FRAMEWORKS_HEAD + "".join(map(_pinned, _FRAMEWORKS)),
    }
    if service == "gitlab":
        files[root / ".gitlab-ci.yml"] = f"include: {PIPELINES[service]}\n"
    if not os.path.lexists(root / FOLDER / "requirements.txt"):
        files.update({root / FOLDER / name: data for name, data in _installation().items()})
    return {path: data for path, data in files.items() if not os.path.lexists(path)}


def _job_for(stack: Stack) -> _Job:
    is_local = not (stack.launcher or stack.python or stack.setup)
    return _Job(stack.name, "" if is_local and (stack.vendor == "cpu" or stack.mode == "compile") else stack.name)


def _pipeline(service: Service, jobs: list[_Job]) -> str:
    text = (_TEMPLATES / f"{service}.yml.j2").read_text("utf-8")
    # The usual braces would clash with GitHub's own.
    template = jinja2.Template(text, "<%", "%>", "<<", ">>", trim_blocks=True, keep_trailing_newline=True)
    return str(template.render(jobs=jobs, folder=FOLDER, python="{}.{}".format(*sys.version_info)))


def _pinned(name: str) -> str:
    """Return a line that asks for the release that is installed here. Without one, any torch and Triton will do."""
    try:
        return f"{name}=={metadata.version(name).partition('+')[0]}\n"
    except metadata.PackageNotFoundError:
        return "" if name.startswith("jax") else f"{name}\n"


def _installation() -> dict[str, str | bytes]:
    """Return a requirements file that installs this very release, and its wheel if a runner could not fetch that."""
    origin = json.loads(metadata.distribution("pytest-kernrepro").read_text("direct_url.json") or "{}")
    if not origin:
        return {"requirements.txt": f"pytest-kernrepro=={__version__}\n"}
    url, checkout = urlsplit(origin["url"]), origin.get("vcs_info")
    source = f"{checkout['vcs']}+{origin['url']}@{checkout['commit_id']}" if checkout else origin["url"]
    if url.scheme in ("http", "https") and not url.query:  # A query may hold a token.
        return {"requirements.txt": f"pytest-kernrepro @ {source}\n"}
    name, wheel = _wheel_of(url2pathname(url.path) if url.scheme == "file" and not checkout else source)
    return {name: wheel, "requirements.txt": f"./{FOLDER}/{name}\n"}


def _wheel_of(source: str) -> tuple[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, source]
        done = subprocess.run(command, capture_output=True, text=True)
        for path in Path(folder).glob("*.whl"):
            return path.name, path.read_bytes()
    cause = done.stderr.strip().rpartition("\n")[2]
    raise KernreproError(
        f"the pipeline needs pytest-kernrepro's wheel, and pip cannot get it from where it was installed ({cause}). "
        f"Write a line that installs it into {FOLDER}/requirements.txt, and run this again"
    )
