"""Describes one test of a test file as a case, and turns a job into a run of that test."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_kernrepro.corpus import project
from pytest_kernrepro.corpus.testfile import is_test_file
from pytest_kernrepro.engine import preload
from pytest_kernrepro.engine.jobs import Hooks, Job
from pytest_kernrepro.guest.wire import SENT_FOLDER, OneTestSettings, OwnTestsSettings
from pytest_kernrepro.model import Case, Repro, Stack

#: The name of the one case of a file whose tests cannot be listed. Running it only collects the file.
WHOLE_FILE = "default"

_USES_A_FRAMEWORK = re.compile(r"\b(pytest|unittest|doctest|absltest)\b|\brun_tests\b")
_DROPS_STATUS = re.compile(r"(^|:)[ \t]*pytest\.main\(", re.MULTILINE)


@dataclass(frozen=True)
class OneTest(Case):
    """Runs one test of a test file. Its name is pytest's id for the test within its file."""

    marks: tuple[str, ...] = ()
    #: Seconds on top of the time limit, for pytest to import the conftests and the file.
    time_to_collect: float = 0.0
    #: The folder through which pytest must find the file, when its tests are listed.
    suite: str | None = None

    def command(self, script: str) -> str:
        return shlex.join(["python", *self.python_arguments(script)])

    def python_arguments(self, script: str) -> list[str]:
        """Return the arguments with which Python runs this test without kernrepro."""
        return ["-m", "pytest", script if self.name == WHOLE_FILE else f"{script}::{self.name}"]


def is_selected(test: str, wanted: str) -> bool:
    """Return whether the part of a node id after the file names this test, its class, or its function."""
    return test == wanted or test.startswith((f"{wanted}::", f"{wanted}["))


def adapted(job: Job, repro: Repro, case: Case, stack: Stack) -> Job:
    """Return a job that runs a test under pytest, or watches a script run its own tests, or else `job` itself."""
    if isinstance(case, OneTest):
        return _for_one_test(job, repro, case, stack)
    uncalled = is_test_file(repro.source, repro.path.name)
    if not (uncalled or _USES_A_FRAMEWORK.search(repro.source)):
        return job
    settings: OwnTestsSettings = {"uncalled": uncalled, "drops_status": bool(_DROPS_STATUS.search(repro.source))}
    return replace(job, hooks={**job.hooks, "own_tests": settings})


def _for_one_test(job: Job, repro: Repro, test: OneTest, stack: Stack) -> Job:
    path = repro.path
    home = project.project_of(path.parent)
    files = {job.script: repro.source}
    if stack.launcher:
        sent = project.files_to_send(path, repro.source)
        files.update({f"{SENT_FOLDER}/{name}": text for name, text in sent.items()})
    elif "redirect" in job.hooks:  # that hook reads the case's files to learn whether anything asks for "cuda"
        helpers = project.modules_needed(path, repro.source).items()
        files.update({f"{SENT_FOLDER}/{each.relative_to(home.root)}": text for each, text in helpers if "cuda" in text})
    settings: OneTestSettings = {
        "root": None if stack.launcher else str(home.root),
        "file": os.path.relpath(path, home.root),
        "helpers": os.path.relpath(home.tests_folder(path), home.root),
        "folder": os.path.relpath(Path.cwd(), home.root) if Path.cwd().is_relative_to(home.root) else ".",
        "test": None if test.name == WHOLE_FILE else test.name,
        "compiling": stack.mode == "compile",
        "suite": test.suite,
    }
    if path.suffix != ".py" or "." in path.stem:
        files, name = _for_a_copy(job, repro)
        settings.update({"root": None, "file": name, "helpers": ".", "folder": ".", "suite": None})
    # Plugins such as pytest-env set variables from the ini file, and a heavy package may read them as it is imported.
    sources = [] if "env" in home.options else [*project.loaded_first(path), repro.source]
    imports = preload.imports_before_tests(sources)
    hooks: Hooks = {**job.hooks, "one_test": settings}
    if stack.unskip is not None:
        hooks["unskip"] = {"pattern": stack.unskip}
    return replace(job, files=files, imports=imports, hooks=hooks, timeout=job.timeout + test.time_to_collect)


def _for_a_copy(job: Job, repro: Repro) -> tuple[dict[str, str], str]:
    """Return the files to send and the name of a copy, to run a file that pytest cannot import with no project."""
    name = f"{Path(job.script).stem.replace('.', '_')}.py"
    sent = {**job.files, name: repro.source, "pytest.ini": ""}
    files = {job.script: repro.source, **{f"{SENT_FOLDER}/{each}": text for each, text in sent.items()}}
    return files, name
