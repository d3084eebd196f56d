"""Recognises `pytest tests --kernrepro-device=STACK` in a project that knows nothing of us, before it is imported."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

import pytest

from pytest_kernrepro.corpus import project
from pytest_kernrepro.corpus.testfile import is_test_file
from pytest_kernrepro.matrix.load import find_matrix
from pytest_kernrepro.model import KernreproError


def run_on_stacks_if_foreign(config: pytest.Config, args: list[str]) -> None:
    """Make this run what `kernrepro run` would be, if it names such a project's tests.

    The project's conftests and `addopts` are then for the stack's pytest alone, and need not work on the host.
    """
    typed = [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *map(str, config.invocation_params.args)]
    early, start = config.known_args_namespace, config.invocation_params.dir
    paths = [Path(os.path.abspath(start / arg.partition("::")[0])) for arg in early.file_or_dir if arg in typed]
    if config.getini("kernrepro_matrix") or not any(map(_holds_tests, paths)) or any(map(_uses_us, paths)):
        return
    named = start / early.kernrepro_matrix if early.kernrepro_matrix else None
    try:
        matrices = [find_matrix(named, place) for place in (start, paths[0])]
    except KernreproError:
        return  # it is reported once pytest has been configured
    corpora = [matrix.repros for matrix in matrices if matrix.path and matrix.repros.is_dir()]
    if not any(path.is_relative_to(repros) or repros.is_relative_to(path) for path in paths for repros in corpora):
        early.noconftest = True
        args[:] = ["--kernrepro-standalone", "--noconftest", *typed]


def _holds_tests(path: Path) -> bool:
    return project.is_suite(path) if path.is_dir() else is_test_file(project.text_in(path), path.name)


def _uses_us(path: Path) -> bool:
    """Return whether the tests have our marker or option, and so are meant to run in this process."""
    above = project.loaded_first(path / "any" if path.is_dir() else path)
    below = map(project.text_in, project.python_files_under(path) if path.is_dir() else [path])
    return any(word in text for text in (*above, *below) for word in ("mark.kernrepro", "pytest_kernrepro"))
