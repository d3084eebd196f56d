"""Finds a project's tests on the machine behind a launcher, so that they can run where they lie."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from pytest_kernrepro.corpus import project
from pytest_kernrepro.engine.client import Guest, bare_probes
from pytest_kernrepro.files.text import MIB, read_bytes
from pytest_kernrepro.model import KernreproError, Repro, Stack


def root_there(guest: Guest, repro: Repro) -> str | None:
    """Return the root of a test file's project on the guest's machine, if the code there is the very same."""
    home = project.project_of(repro.path.parent)
    files = {repro.path, *project.modules_needed(repro.path, repro.source), *filter(None, [home.ini])}
    digests = {
        os.path.relpath(file, home.root): hashlib.sha256(read_bytes(file, project.MAX_SENT)).hexdigest()
        for file in files
    }
    _, is_copy, original = str(home.root).partition(f"/{project.COPIES}/")
    root = f"/{original}" if is_copy else str(home.root)
    return root if guest.holds_files(root, digests) else None


def copy_of(path: Path, results: Path) -> Path:
    """Return where the host keeps its copy of a file or folder that only a stack's machine has."""
    return Path(os.path.normpath(f"{results}/{project.COPIES}/{os.path.normpath(path)}"))


def fetch(path: Path, stacks: Sequence[Stack], results: Path) -> bool:
    """Copy the code of the project that holds `path` from the first stack that has it. Return whether one has."""
    for stack in (stack for stack in stacks if stack.launcher):
        with bare_probes(stack) as probes:
            files = probes.project_files(os.path.normpath(path), project.ROOT_FILES, project.MAX_SENT)
        if files is None:
            raise KernreproError(
                f"{path}: its project on {stack.name} is larger than the {project.MAX_SENT // MIB} MiB of code that go "
                "through a launcher: put a pytest.ini beside the tests, or run kernrepro on the stack's machine"
            )
        if files:
            _write(files, path, results)
            return True
    return False


def _write(files: dict[str, str], path: Path, results: Path) -> None:
    copies = {copy_of(Path("/", name), results): text for name, text in files.items()}
    try:
        shutil.rmtree(copy_of(path, results), ignore_errors=True)  # or a test that was deleted there would stay
        for copy, text in copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(text.encode("utf-8", "surrogateescape"))
    except OSError as error:
        raise KernreproError(
            f"cannot copy {path} to {results}: {error.strerror}: name another with --results"
        ) from None
