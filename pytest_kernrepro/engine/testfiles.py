"""Describes one test of a test file as a case, and turns a job into a run of that test."""

from __future__ import annotations

import functools
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus import project
from pytest_kernrepro.corpus.testfile import is_test_file
from pytest_kernrepro.engine import preload
from pytest_kernrepro.engine.jobs import Hooks, Job
from pytest_kernrepro.engine.sharing import Turn
from pytest_kernrepro.guest.wire import (
    NEEDS_VALUES,
    ON_PROCESSOR,
    SENT_FOLDER,
    OneTestSettings,
    OwnTestsSettings,
    TestFilePlace,
    names_device,
)
from pytest_kernrepro.model import EXIT_SKIP, Case, Observation, Repro, Stack

#: The name of the one case of a file whose tests cannot be listed. Running it only collects the file.
WHOLE_FILE = "default"

_USES_A_FRAMEWORK = re.compile(r"\b(pytest|unittest|doctest|absltest)\b|\brun_tests\b")
_DROPS_STATUS = re.compile(r"(^|:)[ \t]*pytest\.main\(", re.MULTILINE)


@dataclass(frozen=True)
class OneTest(Case):
    """Runs one test of a test file. Its name is pytest's id for the test within its file."""

    marks: tuple[str, ...] = ()
    #: Seconds on top of the time limit, for `WHOLE_FILE` to import the conftests and the file.
    time_to_collect: float = 0.0
    #: The folder through which pytest must find the file, when its tests are listed.
    suite: str | None = None
    #: How many tests its function has on this stack, or 0 if they were not counted.
    variants: int = 0

    def command(self, script: str) -> str:
        return shlex.join(["python", *self.python_arguments(script)])

    def python_arguments(self, script: str) -> list[str]:
        """Return the arguments with which Python runs this test without kernrepro."""
        return ["-m", "pytest", script if self.name == WHOLE_FILE else f"{script}::{self.name}"]


def is_selected(test: str, wanted: str) -> bool:
    """Return whether the part of a node id after the file names this test, its class, or its function."""
    return test == wanted or test.startswith((f"{wanted}::", f"{wanted}["))


def group_of(repro: Repro, stack: Stack, *, stands_alone: bool) -> str:
    """Return a text that is the same for the files whose tests may share a process on the stack.

    A file that `stands_alone` is a reproducer of its own, and may set switches that no other file expects.
    """
    # Where there is no accelerator, the words in a file decide which one its tests are shown.
    on_processor = (stack.vendor, stack.mode) == ("cpu", "device")
    if stands_alone or on_processor or _needs_a_copy(repro.path):
        return str(repro.path)
    offered = vendors.every() if stack.mode == "interpret" else ()
    kinds = (vendor.torch_device for vendor in offered if vendor.extension)
    named = (kind for kind in kinds if names_device(repro.source, kind))
    return " ".join([str(project.project_of(repro.path.parent).root), *named])


def skipped_at_a_limit(observed: Observation) -> Observation:
    """Turn the fault of a test that needs more than a stand-in for the device into a skip."""
    is_limit = ON_PROCESSOR in observed.fault or NEEDS_VALUES in observed.fault
    if observed.kernel or not is_limit:  # a kernel's own failure stays red, though it may follow from a guess
        return observed
    reason = " ".join(observed.fault.split()).replace("the script", "the test")
    return Observation(exit=EXIT_SKIP, log=f"{observed.log}\n{reason}\n", duration=observed.duration)


def for_script(job: Job, repro: Repro) -> Job:
    """Return a job that watches a script run its own tests, or `job` itself if the script has none."""
    uncalled = is_test_file(repro.source, repro.path.name)
    if not (uncalled or _USES_A_FRAMEWORK.search(repro.source)):
        return job
    settings: OwnTestsSettings = {"uncalled": uncalled, "drops_status": bool(_DROPS_STATUS.search(repro.source))}
    return replace(job, hooks={**job.hooks, "own_tests": settings})


def for_one_test(job: Job, repro: Repro, test: OneTest, stack: Stack, root: str | None, turn: Turn | None) -> Job:
    """Return a job that runs the test under pytest. `root` is its project's there, or None to send the files along."""
    files, imports, place = _placed(repro.path, repro.source, root)
    if _needs_a_copy(repro.path):
        files, name = _for_a_copy(repro)
        place = {"root": None, "file": name, "helpers": ".", "folder": "."}
    coming = None
    if turn and turn.next:
        path, name = turn.next
        home = project.project_of(repro.path.parent)
        coming = (place["file"] if path == repro.path else os.path.relpath(path, home.root), name)
    settings: OneTestSettings = {
        **place,
        "test": None if test.name == WHOLE_FILE else test.name,
        "suite": None if _needs_a_copy(repro.path) else test.suite,
        "compiling": stack.mode == "compile",
        "shared": turn is not None,
        "next": coming,
    }
    hooks: Hooks = {**job.hooks, "one_test": settings}
    if "redirect" in hooks:
        hooks["redirect"] = {**hooks["redirect"], "always": True}
    if stack.unskip is not None:
        hooks["unskip"] = {"pattern": stack.unskip}
    timeout = job.timeout + test.time_to_collect
    return replace(job, files=files, imports=imports, hooks=hooks, timeout=timeout, starts_clock=bool(settings["test"]))


@functools.lru_cache(maxsize=2)
def _placed(path: Path, source: str, root: str | None) -> tuple[Mapping[str, str], tuple[str, ...], TestFilePlace]:
    """Return a test file's job's files, the imports that a warm parent may do for it, and where it lies."""
    home = project.project_of(path.parent)
    sent = project.files_to_send(path, source) if root is None else {}
    files = {path.name: source, **{f"{SENT_FOLDER}/{name}": text for name, text in sent.items()}}
    # Plugins such as pytest-env set variables from the ini file, and a heavy package may read them as it is imported.
    imports = preload.imports_before_tests([] if "env" in home.options else [*project.loaded_first(path), source])
    place: TestFilePlace = {
        "root": root,
        "file": os.path.relpath(path, home.root),
        "helpers": os.path.relpath(home.tests_folder(path), home.root),
        "folder": os.path.relpath(Path.cwd(), home.root) if Path.cwd().is_relative_to(home.root) else ".",
    }
    return files, imports, place


def _needs_a_copy(path: Path) -> bool:
    """Return whether pytest could not import the file by its name."""
    return path.suffix != ".py" or "." in path.stem


def _for_a_copy(repro: Repro) -> tuple[dict[str, str], str]:
    """Return the files to send and the name of a copy, to run a file that pytest cannot import with no project."""
    name = f"{repro.path.stem.replace('.', '_')}.py"
    sent = {**corpus.files_of(repro), name: repro.source, "pytest.ini": ""}
    return {repro.path.name: repro.source, **{f"{SENT_FOLDER}/{each}": text for each, text in sent.items()}}, name
