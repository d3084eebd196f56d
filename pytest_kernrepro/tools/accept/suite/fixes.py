"""Edits the entries whose tests, or some of them, no longer fail."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from pytest_kernrepro.engine.testfiles import WHOLE_FILE
from pytest_kernrepro.guest.wire import is_tree
from pytest_kernrepro.history.records import CLEAN, FAILING
from pytest_kernrepro.model import Build, Entry, KernreproError
from pytest_kernrepro.rules import globs
from pytest_kernrepro.tools.accept import bounds
from pytest_kernrepro.tools.accept.evidence import Evidence
from pytest_kernrepro.tools.accept.suite.draft import Draft, RedTest
from pytest_kernrepro.tools.accept.suite.results import SuiteResults


def accept(draft: Draft, results: SuiteResults, tests: Sequence[RedTest]) -> None:
    for on_one_build in results.by_build(tests):
        target = results.target_of(on_one_build[0])
        for index in reversed(range(len(draft.file.entries))):  # an edit may remove the entry
            entry = draft.file.entries[index]
            is_open = not entry.flaky and bounds.may_be_open(entry, target)
            if fixed := [test for test in on_one_build if is_open and entry.names(test.name)]:
                with draft.step(fixed) as notes:
                    notes.append(_Fix(draft, results, index, fixed).accept())


class _Fix:
    """Edits one entry for the tests that are `fixed` on one build."""

    def __init__(self, draft: Draft, results: SuiteResults, index: int, tests: Sequence[RedTest]) -> None:
        self._draft, self._results, self._index = draft, results, index
        self._entry: Entry = draft.file.entries[index]
        self._names = [test.name for test in tests]
        self._track = tests[0].ref.batch.track
        self._evidence: Evidence = results.evidence(tests, draft.file)
        self._past, self._target = results.past, self._evidence.target
        self._covered = list(filter(self._entry.names, results.known))

    def accept(self) -> str:
        failures = filter(None, (self._past.last_failure(name, self._target) for name in self._with_their_files()))
        last = max(failures, key=lambda ref: ref.batch.time, default=None)
        bad = last and self._past.build_of(last)
        if last is None and any(self._verdict(name) in FAILING for name in self._covered):
            return self._take_out("never seen to fail, while other tests of the entry do")
        if last and bad and not bounds.version_changes(self._evidence.components, bad.build, self._target.build):
            edited = not self._past.is_current(last) or _trees(bad.build) != _trees(self._target.build)
            if edited:
                return self._take_out("cured by a change of the source, and by no upgrade")
        return self._record_upgrade(self._past.name_of(last) if last else self._names[0])

    def _with_their_files(self) -> list[str]:
        """Return the fixed tests, and their files, which may have failed to import before."""
        return [*self._names, *{f"{name.partition('::')[0]}::{WHOLE_FILE}" for name in self._names}]

    def _verdict(self, name: str) -> str | None:
        ref = self._past.latest(name, self._target)
        return ref.state.verdict if ref else None

    def _take_out(self, why: str) -> str:
        """Take the tests out of the entry, since no condition on a build can say where they pass."""
        for other in self._past.elsewhere(self._names, self._target, FAILING):
            if bounds.may_be_open(self._entry, other):
                raise KernreproError(
                    f"{why}, but the entry on line {self._entry.line} also expects them to fail on {other.stack}, "
                    "where they last did; run them there, or give each stack its own entry"
                )
        rest = self._without(set(self._names))
        self._draft.set_cases(self._index, rest)
        return f"{why}, so {'they leave the entry' if rest else 'the entry is removed'}"

    def _record_upgrade(self, seen_failing: str) -> str:
        """Add a `fixed`. If some of the entry's tests still fail, the others move to a new entry that has it."""
        fixed = {name for name in self._covered if self._has_no_bug_here(name)}
        condition, note = self._evidence.fix(self._entry, seen_failing, [*fixed, seen_failing])
        rest = self._without(fixed)
        if not rest:
            self._draft.add_fixed(self._index, condition)
            return note
        self._draft.set_cases(self._index, rest)
        cases = tuple(self._results.globs_for(fixed, [self._track]))
        self._draft.add_entry(replace(self._entry, cases=cases, fixed=(*self._entry.fixed, condition)))
        return f"{note}; the other tests of the entry on line {self._entry.line} stay open"

    def _has_no_bug_here(self, name: str) -> bool:
        """Return whether a `fixed` for this build may cover the test. One that exists only elsewhere stays open."""
        if verdict := self._verdict(name):
            return verdict in (*CLEAN, "skip")
        if not self._past.has_run(name, self._target):
            return False
        if self._results.is_removed(name, self._track):
            return True
        raise KernreproError(f"the entry also covers {name}, which has no result on this build; run it")

    def _without(self, gone: Collection[str]) -> list[str]:
        """Return the entry's globs, with narrower ones in place of those that match any of these tests."""
        exact = set(self._entry.cases).intersection(gone)
        touched = {glob for glob in self._entry.cases if "*" in glob and globs.matching([glob], gone)} | exact
        kept = [glob for glob in self._entry.cases if glob not in touched]
        left = set(globs.matching(touched, self._covered)) - set(gone) - set(globs.matching(kept, self._covered))
        return [*kept, *self._results.globs_for(left, [self._track])]


def _trees(build: Build) -> dict[str, str]:
    return {name: hash for name, hash in build.compilers.items() if is_tree(name)}
