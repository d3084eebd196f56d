"""Gives the recorded results of the test files that share an xfail file, by node id."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from pytest_kernrepro.corpus import project
from pytest_kernrepro.corpus.xfail_file import XfailFile
from pytest_kernrepro.engine.testfiles import WHOLE_FILE
from pytest_kernrepro.guest.wire import canonical
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import Cell
from pytest_kernrepro.model import CORE_PACKAGES, Build, Case, KernreproError, Repro, Stack
from pytest_kernrepro.rules import globs
from pytest_kernrepro.tools.accept import bounds
from pytest_kernrepro.tools.accept.bounds import BuildOnStack
from pytest_kernrepro.tools.accept.evidence import Evidence, confirmed_build
from pytest_kernrepro.tools.accept.propose import is_red
from pytest_kernrepro.tools.accept.repro_history import ReproHistory
from pytest_kernrepro.tools.accept.suite.draft import Draft, RedTest

_WHOLE_FILE = re.compile(rf"::{WHOLE_FILE}$")
_IMPORTED = re.compile(r"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)


@dataclass(frozen=True)
class RecordedFile:
    """Holds a file with its latest results."""

    repro: Repro  # with the entries of its header alone
    script: str  # its hash as it is now
    cells: Sequence[Cell]
    is_named: bool  # the user asked to accept its results
    xfail_path: Path | None  # None for a script
    has_own_entries: bool  # its new entries go into its header


class SuiteResults:
    def __init__(
        self, file: XfailFile, tests: Sequence[RecordedFile], history: History, stacks: Collection[Stack]
    ) -> None:
        self._files = {each.repro.id: each for each in tests}
        scripts = {each.repro.id: each.script for each in tests}
        prefixes = {each.repro.id: file.prefix_of(each.repro.path) for each in tests}
        self.past = ReproHistory(history, [cell for each in tests for cell in each.cells], scripts, stacks, prefixes)
        #: The node id of every test that has a result on some stack.
        self.known = sorted({name for name, _ in self.past.cells})
        self._components = cache(self._components_of)

    def confirmed_red(self, stacks: Collection[str] | None, draft: Draft) -> list[RedTest]:
        """Return the red tests that an edit can be based on. The others are refused, once for each reason."""
        confirmed = []
        refused: dict[str, list[RedTest]] = defaultdict(list)
        reasons: dict[str, str] = {}
        for (name, _), cell in sorted(self.past.cells.items()):
            test, file = RedTest(name, cell.error or cell.ref), self._files[cell.ref.state.repro]
            if not (file.is_named and is_red(cell)) or (stacks is not None and cell.ref.batch.stack not in stacks):
                continue
            try:
                confirmed_build(test.ref, self.past)
                confirmed.append(test)
            except KernreproError as error:
                if not (file.has_own_entries or self.is_removed(name, cell.ref.batch.track)):
                    key = test.ref.state.signature if test.ref.state.verdict == "error" else ""
                    refused[reasons.setdefault(key or str(error), str(error))].append(test)
        for reason, tests in refused.items():
            draft.refuse(tests, reason)
        return confirmed

    def takes_new_entries(self, test: RedTest) -> bool:
        return not self._files[test.ref.state.repro].has_own_entries

    def target_of(self, test: RedTest) -> BuildOnStack:
        target = self.past.build_of(test.ref)
        assert target  # the result is a confirmed one
        return target

    def by_build(self, tests: Sequence[RedTest]) -> list[list[RedTest]]:
        groups: dict[tuple[str, str | None], list[RedTest]] = defaultdict(list)
        for test in tests:
            groups[test.ref.batch.track, test.ref.batch.build].append(test)
        return list(groups.values())

    def is_removed(self, name: str, track: str) -> bool:
        """Return whether the test's last result is from before an edit that took the test away."""
        ref = self.past.cells[name, track].ref
        if self.past.is_current(ref) or ref.state.case == WHOLE_FILE:
            return False
        function = globs.function_of(ref.state.case).rpartition("::")[2]
        is_gone = function not in self._files[ref.state.repro].repro.source
        return is_gone or (globs.function_of(name), track) in self._complete

    @cached_property
    def _complete(self) -> set[tuple[str, str]]:
        """Return each function and track where every test that the stack listed has a current result."""
        recorded: Counter[tuple[str, str]] = Counter()
        listed: dict[tuple[str, str], int] = {}
        for (name, track), cell in self.past.cells.items():
            ref, key = cell.error or cell.ref, (globs.function_of(name), track)
            if self.past.is_current(ref):
                recorded[key] += 1
                if key not in listed and (ref.state.bug or ref.state.signature):
                    listed[key] = self.past.history.line(ref).get("variants", 0)
        return {key for key, number in listed.items() if 0 < number <= recorded[key]}

    def globs_for(self, names: Collection[str], tracks: Collection[str]) -> list[str]:
        """Return the narrowest globs for these tests. A file that fails to import stands for all its tests."""
        functions = {globs.function_of(name) for name in names}
        complete = {name for name in functions if all((name, track) in self._complete for track in tracks)}
        return [_WHOLE_FILE.sub("::*", glob) for glob in globs.narrowest(names, self.known, complete)]

    def with_whole_files(self, names: Collection[str]) -> list[str]:
        """Return the tests that `globs_for` these would cover, on any build."""
        files = [_WHOLE_FILE.sub("::*", name) for name in names if _WHOLE_FILE.search(name)]
        return sorted({*names, *globs.matching(files, self.known if files else ())})

    def evidence(self, tests: Sequence[RedTest], file: XfailFile) -> Evidence:
        """Return the evidence on the build that gave these results."""
        target = self.target_of(tests[0])
        keys = {key for entry in file.entries for key in entry.when if target.build.version(key)}
        for id in {test.ref.state.repro for test in tests}:
            keys.update(self._components(id, tests[0].ref.batch.build))
        return Evidence(self.past, target, sorted(keys))

    def _components_of(self, id: str, build_id: str) -> list[str]:
        """Return a script's usual components, and the installed libraries that the tests or their conftests import."""
        repro, build = self._files[id].repro, self.past.history.build(build_id)
        assert build
        source = "\n".join([*project.loaded_first(repro.path), repro.source])
        statements = (origin or names for origin, names in _IMPORTED.findall(source))
        modules = {name for names in statements for name in re.findall(r"(?:^|,)\s*(\w+)", names)} - {"pytest"}
        libraries = _distributions(modules, build)
        # The library under test is often a checkout, whose releases no entry is about.
        released = set(libraries) - set(bounds.checkouts(build, libraries))
        # Tests that import no compiler reach one through their library, so any of them may matter.
        compilers = tuple(modules.intersection(CORE_PACKAGES) - {"numpy"})
        return [*bounds.components(Repro(id, repro.path, "", dependencies=compilers), Case(), build), *released]


def _distributions(modules: Collection[str], build: Build) -> list[str]:
    """Return the installed distributions that are named after these modules, as `fla-core` is after `fla`."""
    names = set(map(canonical, modules))
    return [name for name in build.packages if name in names or name.partition("-")[0] in names]
