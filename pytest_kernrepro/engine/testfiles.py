"""Makes cases of the tests in a test file: lists them on a stack, and turns a job into a run of one of them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_kernrepro.corpus import project
from pytest_kernrepro.corpus.testfile import is_test_file
from pytest_kernrepro.engine import preload
from pytest_kernrepro.engine.jobs import Job
from pytest_kernrepro.guest.hooks.testing import SENT_FOLDER
from pytest_kernrepro.model import Case, KernreproError, Repro, Stack
from pytest_kernrepro.rules import conditions

if TYPE_CHECKING:
    from pytest_kernrepro.engine.runner import Runner

#: The name of the one case of a file whose tests cannot be listed. Running it only collects the file.
WHOLE_FILE = "default"

_INSTALL_TIME = 600.0
_MOST_TIME_TO_COLLECT = 240.0
_USES_A_FRAMEWORK = re.compile(r"\b(pytest|unittest|absltest)\b|\brun_tests\b")
_DROPS_STATUS = re.compile(r"(^|:)[ \t]*pytest\.main\(", re.MULTILINE)


@dataclass(frozen=True)
class OneTest(Case):
    """A case that is one test. Its name is pytest's id for the test within its file."""

    marks: tuple[str, ...] = ()
    #: Seconds on top of the time limit, for pytest to import the conftests and the file.
    time_to_collect: float = 0.0

    def command(self, script: str) -> str:
        return shlex.join(["python", *self.python_arguments(script)])

    def python_arguments(self, script: str) -> list[str]:
        """What to give Python to run this test without us."""
        return ["-m", "pytest", script if self.name == WHOLE_FILE else f"{script}::{self.name}"]


def list_tests(repro: Repro, runner: Runner, suite: Path | None = None) -> tuple[OneTest, ...]:
    """The file's tests on the runner's stack, or the case `WHOLE_FILE`, whose result says why there is no list.

    A file that was found in the folder `suite` has no cases if pytest would pass it over, or finds no test in it.
    """
    whole = OneTest(WHOLE_FILE)
    try:
        if conditions.unmet(repro, whole, runner.build, runner.stack.name):
            return (whole,)
        if not runner.build.version("pytest"):  # an install must not count against the file's time limit
            runner.guest.call("testing.runner.find_pytest", timeout=_INSTALL_TIME)
        root = project.project_of(repro.path.parent).root
        start = suite and os.path.relpath(suite if suite.is_relative_to(root) else root, root)
        patient = replace(whole, time_to_collect=min(4 * repro.timeout, _MOST_TIME_TO_COLLECT))
        ran = runner.attempt(repro, patient, hooks={"testing.runner": {"suite": start}}, want_ir=False)
    except KernreproError:
        return (whole,)
    listed = ran.notes.get("tests")
    allowed = 0.0 if ran.observation.timed_out else 2 * ran.observation.duration  # the machine may get busier
    if listed is None or not (listed or suite):
        return (replace(whole, time_to_collect=allowed),)
    return tuple(
        OneTest(test["name"], line=test["line"], marks=tuple(test["marks"]), time_to_collect=allowed) for test in listed
    )


def is_selected(test: str, wanted: str) -> bool:
    """Whether the part of a node id after the file names this test, its class, or its function."""
    return test == wanted or test.startswith((f"{wanted}::", f"{wanted}["))


def adapted(job: Job, repro: Repro, case: Case, stack: Stack) -> Job:
    """The job that runs a test under pytest, or that watches a script run its own tests. Any other stays as it is."""
    if isinstance(case, OneTest):
        return _for_one_test(job, repro, case, stack)
    uncalled = is_test_file(repro.source, repro.path.name)
    if not (uncalled or _USES_A_FRAMEWORK.search(repro.source)):
        return job
    settings = {"uncalled": uncalled, "drops_status": bool(_DROPS_STATUS.search(repro.source))}
    return replace(job, hooks={**job.hooks, "testing.own_run": settings})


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
    settings: Mapping[str, Any] = {
        "root": None if stack.launcher else str(home.root),
        "file": os.path.relpath(path, home.root),
        "helpers": os.path.relpath(home.tests_folder(path), home.root),
        "folder": os.path.relpath(Path.cwd(), home.root) if Path.cwd().is_relative_to(home.root) else ".",
        "test": None if test.name == WHOLE_FILE else test.name,
        "compiling": stack.mode == "compile",
        "suite": None,
        **job.hooks.get("testing.runner", {}),
    }
    if path.suffix != ".py" or "." in path.stem:
        files, place = _for_a_copy(job, repro)
        settings = {**settings, **place}
    # Plugins such as pytest-env set variables from the ini file, and a heavy package may read them as it is imported.
    sources = [] if "env" in home.options else [*project.loaded_first(path), repro.source]
    imports = preload.imports_before_tests(sources)
    hooks = {**job.hooks, "testing.runner": settings}
    return replace(job, files=files, imports=imports, hooks=hooks, timeout=job.timeout + test.time_to_collect)


def _for_a_copy(job: Job, repro: Repro) -> tuple[dict[str, str], dict[str, Any]]:
    """The files and settings for a file that pytest cannot import, such as a notebook. A copy runs with no project."""
    name = f"{Path(job.script).stem.replace('.', '_')}.py"
    sent = {**job.files, name: repro.source, "pytest.ini": ""}
    files = {job.script: repro.source, **{f"{SENT_FOLDER}/{each}": text for each, text in sent.items()}}
    return files, {"root": None, "file": name, "helpers": ".", "folder": ".", "suite": None}
