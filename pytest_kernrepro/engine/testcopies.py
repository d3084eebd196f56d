"""Checks that a test file still works when it is copied out of its project."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from pytest_kernrepro.corpus import project
from pytest_kernrepro.engine import lookup
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.engine.testfiles import OneTest
from pytest_kernrepro.files.text import shown_path, write_atomic
from pytest_kernrepro.logs.derive import derive
from pytest_kernrepro.model import Case, KernreproError, Observation, Repro
from pytest_kernrepro.rules.signature import matches


class NeedsProject(KernreproError):
    """The test does not show its failure outside its project."""


def project_files(repro: Repro, copied: Collection[str]) -> list[Path]:
    """Return the conftests and project modules that a test file runs with, less the `copied` files beside it."""
    needed = project.modules_needed(repro.path, repro.source) if lookup.runs_as_tests(repro) else {}
    return sorted(path for path in needed if os.path.relpath(path, repro.path.parent) not in copied)


def require_conftests(repro: Repro, copy: Path, copied: Collection[str] = ()) -> None:
    """Refuse to copy a test file to a place where it would lack its conftests or the project's modules."""
    found_there = project.modules_needed(Path(os.path.abspath(copy)), repro.source)
    if left := [path for path in project_files(repro, copied) if path not in found_there]:
        raise KernreproError(
            f"{repro.path}: its tests run with {_first_of(left)}, which would stay behind: copy what they need into "
            "the file and move it out of that project, or record the failure where it is with `kernrepro accept`"
        )


def require_failure_alone(
    repro: Repro, case: Case, files: Mapping[str, str], failure: Observation, runner: Runner
) -> None:
    """Refuse to hand on a test that shows its `failure` only inside its project. Its reader will get `files`."""
    left = project_files(repro, files)
    if not (isinstance(case, OneTest) and (left or project.project_of(repro.path.parent).ini)):
        return
    with tempfile.TemporaryDirectory(prefix="kernrepro-") as folder:
        for name, text in {"pytest.ini": "", **files}.items():
            write_atomic(Path(folder, name), text)
        alone = runner.observe(replace(repro, path=Path(folder, repro.path.name)), case)
    if alone.fault or not matches(derive(failure, alone), alone) or alone.ending != failure.ending:
        lacking = _first_of(left) if left else "its project's pytest options"
        raise NeedsProject(
            f"{repro.path}: without {lacking}, {case.name} does not fail in the same way "
            f"({alone.fault or alone.ending}), and a post holds only this file: copy what the test needs into it"
        )


def _first_of(paths: list[Path]) -> str:
    first = min(paths, key=lambda path: path.name != "conftest.py")
    return shown_path(first) + (f" and {len(paths) - 1} more of its project's files" if paths[1:] else "")
