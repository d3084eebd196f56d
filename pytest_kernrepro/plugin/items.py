"""Defines the pytest nodes, and turns each verdict into a pytest outcome.

A case runs in `setup()`, because only a failure there is an error to the terminal and to JUnit.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus import xfail_file
from pytest_kernrepro.corpus.kept import kept_of
from pytest_kernrepro.engine import rerun, results, testbugs, testfiles
from pytest_kernrepro.engine.sharing import Turn
from pytest_kernrepro.engine.testfiles import WHOLE_FILE, OneTest
from pytest_kernrepro.engine.testverdicts import FileWideEntries
from pytest_kernrepro.guest.common import secrets
from pytest_kernrepro.history import texts
from pytest_kernrepro.model import Case, KernreproError, Repro, Result, Script, Stack
from pytest_kernrepro.plugin import explain
from pytest_kernrepro.plugin.payload import Payload
from pytest_kernrepro.plugin.runners import Runners

_MARKS_WITH_EFFECTS = (
    "skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings", "timeout", "kernrepro", "xdist_group",
)  # fmt: skip
OUR_HEADER = re.compile(r"^(?:#|//)[ \t]*(\[+[ \t]*)?tool\.kernrepro\b", re.MULTILINE)


class Failure(Exception):
    """Signals that a case failed. Its text is the whole report."""


def encodable(path: Path | str) -> str:
    """Escape a file name that is not UTF-8, which would crash an xdist worker and the JUnit writer."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")


def safe_marks(marks: Iterable[str]) -> list[str]:
    """Return the names that can be marks for `-m` to select, without changing how pytest runs the item."""
    return [name for name in marks if name.isidentifier() and name[0] != "_" and name not in _MARKS_WITH_EFFECTS]


@functools.cache
def _mark(name: str) -> pytest.MarkDecorator:
    mark: pytest.MarkDecorator = getattr(pytest.mark, name)
    return mark


@dataclass(frozen=True)
class Origin:
    """Records how a file was selected, which decides whether it runs as a script, as tests, or not at all."""

    path: Path  # the corpus's own, if the user named one of its files through a link
    id: str
    suite: Path | None  # the named folder that holds it, if pytest finds tests there
    names_a_test: bool  # the user gave a node id such as `file.py::test_one`

    def runs_as_tests(self, repro: Repro) -> bool:
        """Return whether pytest imports the file. In a suite or for a node id it does, so `__main__` is ignored."""
        return self.names_a_test or bool(self.suite_that_decides(repro)) or corpus.holds_tests(repro)

    def suite_that_decides(self, repro: Repro) -> Path | None:
        """Return the suite whose configuration may leave the file out. A file with our header always runs."""
        return None if OUR_HEADER.search(repro.source) else self.suite


@dataclass
class _TestsOnStack:
    """Holds what the tests of one file have in common on one stack."""

    tests: tuple[OneTest, ...]
    group: str | None  # the tests of one group share a process; None gives each its own
    file_wide: FileWideEntries
    script_hash: str = ""  # known once the first of them has its result


class ReproFile(pytest.File):
    def __init__(self, *, origin: Origin, runners: Runners, unlisted: list[ReproFile], **kwargs: Any) -> None:
        """`unlisted` holds the files that pytest has found, and whose tests no stack has been asked for."""
        super().__init__(**kwargs)
        self.origin = origin
        self.runners = runners
        self.on_stack: dict[str, _TestsOnStack] = {}  # empty for a script
        self._unlisted = unlisted

    @functools.cached_property
    def _loaded(self) -> tuple[Repro, bool] | KernreproError:
        """Return the reproducer, and whether its cases are tests."""
        try:
            repro = corpus.load(self.origin.path, self.origin.id, vendors.distributions())
            if not self.origin.runs_as_tests(repro):
                return repro, False
            return xfail_file.with_entries(repro, self.runners.settings.matrix.xfail, vendors.distributions()), True
        except KernreproError as error:
            return error

    def collect(self) -> Iterator[pytest.Item]:
        stacks = self.runners.stacks
        if isinstance(self._loaded, KernreproError):  # a collection error would stop the other reproducers too
            reason = str(self._loaded)
            yield BrokenHeader.from_parent(self, name="header", stack=stacks[0], repro_id=self.origin.id, reason=reason)
            return
        repro, holds_tests = self._loaded
        cases = [(case, stack) for case in repro.cases for stack in stacks]
        if holds_tests:
            # Stacks may have to take turns at a card or a node. The one that runs first lists last, and stays warm.
            files = [self, *self._unlisted] if stacks[1:] else [self]
            self._unlisted.clear()
            for stack in reversed(stacks):
                for file in files:
                    file._list_tests(stack)
            cases = [(test, stack) for stack in stacks for test in self.on_stack[stack.name].tests]
        for case, stack in cases:
            name = f"{case.name}[{stack.name}]"
            timeout = self.runners.settings.timeout
            case = replace(case, timeout=timeout) if timeout else case
            yield CaseItem.from_parent(self, name=name, stack=stack, repro=repro, case=case, runners=self.runners)

    def _list_tests(self, stack: Stack) -> None:
        if stack.name in self.on_stack or isinstance(self._loaded, KernreproError) or not self._loaded[1]:
            return
        repro, settings = self._loaded[0], self.runners.settings
        stands_alone = repro.path.is_relative_to(settings.matrix.repros) or bool(OUR_HEADER.search(repro.source))
        group = testfiles.group_of(repro, stack, stands_alone=stands_alone) if settings.isolation == "fork" else None
        tests = self.runners.tests_of(
            repro, stack, self.origin.suite_that_decides(repro), Turn(group) if group else None
        )
        self.on_stack[stack.name] = _TestsOnStack(testbugs.with_variants(tests), group, FileWideEntries(tests))


class OurItem(pytest.Item):
    """Stands for something on one stack. If it has an `error`, its setup fails with that text."""

    #: Set once the item has a result, and taken by the report that carries it.
    payload: Payload | None = None
    line = 1
    _recorded = False

    def __init__(self, *, name: str, parent: pytest.Collector, stack: Stack, error: str = "", **kwargs: Any) -> None:
        # Left to itself, pytest 9.2 gives a name with brackets an id that `--lf` does not find again.
        super().__init__(name, parent, nodeid=f"{parent.nodeid}::{name}".removeprefix("::"), **kwargs)
        self.stack = stack
        self._error = error

    def record(self, payload: Payload) -> None:
        """Keep only the first result, because a plugin that reruns failures sets the item up again."""
        if not self._recorded:
            self.payload, self._recorded = payload, True

    def setup(self) -> None:
        if self._error:
            pytest.fail(self._error, pytrace=False)

    def runtest(self) -> None:
        """Do nothing. Only a `CaseItem` gets past `setup()`."""

    def reportinfo(self) -> tuple[Path, int, str]:
        # pytest would turn the dot of `.py` into `::` if the node id ended in this heading.
        return Path(encodable(self.path)), self.line - 1, self.nodeid.replace(".py::", "::")


class BrokenHeader(OurItem):
    def __init__(self, *, repro_id: str, reason: str, **kwargs: Any) -> None:
        reason = secrets.redact(reason, os.environ)
        super().__init__(error=explain.printable(reason), **kwargs)
        stored = reason.replace(str(self.path), f"{repro_id}.py" if self.path.suffix == ".py" else repro_id)
        self._result = Result(repro_id, self.name, self.stack.name, None, "error", reason=stored)

    def setup(self) -> None:
        self.record(Payload(self._result))
        super().setup()


class CaseItem(OurItem):
    _report = ""  # of a case that failed
    #: The item that this pytest process runs next.
    next_item: pytest.Item | None = None

    def __init__(self, *, repro: Repro, case: Case, runners: Runners, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.repro = repro
        self.case = case
        self.runners = runners
        self.line = case.line
        for name in (case.role, *safe_marks(self.stack.tags)):
            self.add_marker(_mark(name))
        # For `-m`. In a project's own pytest, another plugin could act on such a mark.
        for name in safe_marks(case.marks) if isinstance(case, OneTest) and runners.settings.standalone else ():
            if not any(line.partition(":")[0] == name for line in self.config.getini("markers")):
                self.config.addinivalue_line("markers", f"{name}: a mark of the tests")
            self.add_marker(_mark(name))

    def setup(self) -> None:
        # A verdict is confirmed already. Rerunning the case until it is green would hide a `flaky`.
        if self.runners.runs_cases and not self._recorded:
            self._judge()
        super().setup()

    def _judge(self) -> None:
        runner = self.runners.runner(self.stack)
        tests = self._tests_on_stack()
        # A file's script is sent to the recorder once, and not with each of its tests.
        script = None if tests and tests.script_hash else self._script()
        if tests and script:
            tests.script_hash = script.hash
        suite = results.InSuite(tests.file_wide, tests.script_hash, self._turn(tests.group)) if tests else None
        try:
            result = results.result_of(runner, self.repro, self.case, suite)
        except pytest.fail.Exception as stopped:  # by pytest-timeout's alarm
            result = Result(self.repro.id, self.case.name, self.stack.name, None, "error", self.case.role)
            result = replace(result, reason=f"pytest stopped the case: {stopped}")
        probed = runner.last_probed
        first = self.runners.outcomes[self.stack.name].build
        build = probed.build if probed and result.build else None
        self.record(Payload(result, None if first and first.id == result.build else build, script))
        self.user_properties += [("verdict", result.verdict), ("build", result.build or "")]
        if result.verdict == "skip":
            pytest.skip(explain.printable(result.reason))
        if result.verdict == "pass":
            return
        command = rerun.command(self.stack, probed.env if probed else {}, runner.guest.overlay, self.repro, self.case)
        report = explain.report(result, self.repro, self.stack, build, command, self._stored_log(result))
        if result.verdict == "error":
            self._error = report
            return
        if result.green or result.verdict == "fixed":
            strict = result.verdict == "fixed" and self.runners.settings.strict_fixed
            reason = report if strict else explain.headline(result, self.repro, self.stack)
            self.add_marker(pytest.mark.xfail(reason=reason, strict=strict, raises=Failure))
        is_clean = result.observation is not None and result.observation.clean and result.verdict != "xfail"
        if not (is_clean and (result.green or result.verdict == "fixed")):
            self._report = report

    def _tests_on_stack(self) -> _TestsOnStack | None:
        assert isinstance(self.parent, ReproFile)
        return self.parent.on_stack.get(self.stack.name)

    def _turn(self, group: str | None) -> Turn | None:
        coming = self.next_item
        if group and isinstance(coming, CaseItem) and coming.stack is self.stack:
            tests = coming._tests_on_stack()
            # The files that could not be listed come last, and may well end the process.
            is_alike = (coming.case.name == WHOLE_FILE) == (self.case.name == WHOLE_FILE)
            if tests and tests.group == group and is_alike:
                return Turn(group, (coming.repro.path, coming.case.name))
        return Turn(group) if group else None

    def _stored_log(self, result: Result) -> Path | None:
        """Store a red result's log in the results folder, and return its path for the report."""
        if result.green or not (result.observation and result.observation.log):
            return None
        folder, log = self.runners.settings.results, result.observation.log
        try:
            return texts.path_of(folder, texts.store(folder, texts.log_name(log), log))
        except (OSError, KernreproError):
            return None  # the recorder reports a folder that cannot be written

    def runtest(self) -> None:
        if self._report:
            raise Failure(self._report)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        return str(excinfo.value) if isinstance(excinfo.value, Failure) else super().repr_failure(excinfo, style)

    def _script(self) -> Script | None:
        try:
            return kept_of(self.repro, {**os.environ, **self.stack.env})
        except KernreproError:
            return None  # the result already says so
