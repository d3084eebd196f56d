"""Finds the releases that cured and brought a bug, from the results, the entries and recorded bisections."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_kernrepro.dashboard import claims
from pytest_kernrepro.dashboard.bugs import Bug
from pytest_kernrepro.dashboard.names import BugState
from pytest_kernrepro.dashboard.releases import Releases
from pytest_kernrepro.history.bisections import Bisection
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.records import CLEAN, Key, ResultRef
from pytest_kernrepro.history.timeline import Timeline
from pytest_kernrepro.rules import versions
from pytest_kernrepro.rules.signature import describe

#: How the release is known, the most exact first.
Basis = Literal["bisection", "entry", "results"]
_BASES = ("bisection", "entry", "results")


@dataclass(frozen=True)
class Turn:
    """Names a release in which a bug went or came."""

    release: str
    basis: Basis
    build: str | None  # on which that was seen


class Fixes:
    def __init__(self, history: History, bug: Bug, releases: Releases) -> None:
        self._history, self._bug, self._releases = history, bug, releases
        #: By vendor. An answer about an earlier version of the script says nothing about this one.
        self.bisections: dict[str, list[Bisection]] = defaultdict(list)
        for each in filter(bug.is_about_this_version, bug.bisections):
            if build := history.build(each.new_build):
                self.bisections[build.vendor].append(each)

    def cures(self, failures: Sequence[ResultRef], lines: Sequence[Timeline]) -> dict[ResultRef, Turn]:
        """Return the fix of each failure that has one. `lines` are the histories of one vendor's stacks."""
        lines_of: dict[Key, list[Timeline]] = defaultdict(list)
        for line in lines:
            lines_of[line.repro, line.case].append(line)
        found = {
            ref: min(self._fixes_of(ref, lines_of[ref.state[:2]], failures), key=_order, default=None)
            for ref in failures
        }
        return {ref: fix for ref, fix in found.items() if fix}

    def _fixes_of(self, failure: ResultRef, lines: Sequence[Timeline], failures: Sequence[ResultRef]) -> Iterator[Turn]:
        for line in lines:
            for change in line.changes:
                if change.kind == "fixed" and change.before == failure and (release := self._releases.cause_of(change)):
                    yield Turn(release, "results", change.after.batch.build)
            for clean in _last_clean_runs(line):
                is_like_for_like = clean.state.script == failure.state.script and failure.state.verdict != "flaky"
                if release := self._release_by_entry(failure, clean):
                    yield Turn(release, "entry", clean.batch.build)
                elif is_like_for_like and (release := self._releases.later(failure.batch.build, clean.batch.build)):
                    yield Turn(release, "results", clean.batch.build)
        for each in self.bisections[lines[0].vendor] if lines else ():
            same_way = (ref.state.expected for ref in failures if ref.state[:2] == (each.repro, each.case))
            is_same_bug = failure.state.case == each.case or failure.state.expected in filter(None, same_way)
            if each.change == "fixed" and is_same_bug and self._releases.later(failure.batch.build, each.new_build):
                yield self._bisected(each)

    def _release_by_entry(self, failure: ResultRef, clean: ResultRef) -> str:
        """Return the release that the failure's entry calls fixed, if the clean run confirms it."""
        old, new = (self._history.build(ref.batch.build) for ref in (failure, clean))
        if old is None or new is None or failure.state.verdict == "changed":
            return ""
        for entry in self._bug.entries_for(failure.state):
            is_its_entry = describe(entry.signature) == failure.state.expected
            if not is_its_entry or claims.fixing_condition(entry, old, failure.batch.stack):
                continue
            condition = claims.confirmed_fix(entry, new, clean.batch.stack)
            # A `fixed` that names the other card, mode or stack says nothing about the one that fails.
            if condition and claims.is_for_hardware_of(condition, old, failure.batch.stack):
                return claims.release_in(condition)
        return ""

    def ranked(self, vendor: str, cures: Iterable[Turn], clean: Iterable[ResultRef], *, has_failed: bool) -> list[Turn]:
        """Return the distinct fixes, the best known first. A clean run can confirm a fix of a bug that never showed."""
        found = [*cures, *(self._bisected(each) for each in self.bisections[vendor] if each.change == "fixed")]
        # Beside a failure that it did not cure, a clean run may only be on a build from before the bug.
        confirmed = (fix for fix in map(self._confirmed_by, clean) if fix and (fix.basis == "entry" or not has_failed))
        by_release: dict[str, Turn] = {}
        for fix in sorted(found or confirmed, key=_order):
            by_release.setdefault(fix.release, fix)
        return list(by_release.values())

    def _confirmed_by(self, clean: ResultRef) -> Turn | None:
        build, stack = self._history.build(clean.batch.build), clean.batch.stack
        if build is None or clean.state.partial:
            return None
        for entry in self._bug.entries_for(clean.state):
            if condition := claims.confirmed_fix(entry, build, stack):
                return Turn(claims.release_in(condition), "entry", build.id)
        return Turn(self._releases.name(build), "results", build.id) if clean.state.verdict == "fixed" else None

    def breaks(self, vendor: str, failures: Sequence[ResultRef], clean: Sequence[ResultRef]) -> list[Turn]:
        """Return the releases that brought the bug, by bisection or else by a stack with an older release."""
        bisected = [self._bisected(each) for each in self.bisections[vendor] if each.change == "broken"]
        clean_builds = defaultdict(set)
        for ref in clean:
            clean_builds[(*ref.state[:2], ref.state.script)].add(ref.batch.build)
        steady = (ref for ref in failures if ref.state.verdict != "flaky")
        pairs = {(old, ref.batch.build) for ref in steady for old in clean_builds[(*ref.state[:2], ref.state.script)]}
        later, failing = self._releases.later, {ref.batch.build for ref in failures}
        firsts = ((old, new) for old, new in pairs if not any(later(each, new) for each in failing))
        found = {Turn(release, "results", new) for old, new in firsts if (release := later(old, new))}
        return sorted(bisected or found, key=_order)

    def came_back(self, failures: Sequence[ResultRef], fixes: Sequence[Turn], lines: Sequence[Timeline]) -> bool:
        """Whether one of these failures is on a later build than a fix."""
        places = {(*ref.state[:2], ref.batch.track) for ref in failures if ref.state.verdict != "flaky"}
        for line in (line for line in lines if (line.repro, line.case, line.track) in places):
            if next((c.kind for c in reversed(line.changes) if c.kind not in ("changed", "flaky")), "") == "regressed":
                return True
        is_after_a_fix = any(self._releases.later(fix.build, ref.batch.build) for fix in fixes for ref in failures)
        return is_after_a_fix or any(ref.state.verdict == "regressed" for ref in failures)

    def state_after_a_break(self, vendor: str) -> BugState | None:
        """Return the state of a bug that a bisection saw break, unless a later release has run clean."""
        own = self.bisections[vendor]
        fixed = [each.new_build for each in own if each.change == "fixed"]
        lines = (line for line in self._bug.timelines if line.vendor == vendor)
        clean = {*fixed, *(ref.batch.build for line in lines for ref in _last_clean_runs(line))}
        for each in (each for each in own if each.change == "broken"):
            if not any(self._releases.later(each.new_build, build) for build in clean):
                return "back" if any(self._releases.later(build, each.new_build) for build in fixed) else "failing"
        return None

    def _bisected(self, bisection: Bisection) -> Turn:
        return Turn(self._releases.found_by(bisection), "bisection", bisection.new_build)


def _last_clean_runs(line: Timeline) -> list[ResultRef]:
    """Return the first and the last result of the latest clean stretch."""
    for span in reversed(line.spans):
        if span.last.state.verdict in CLEAN and not span.last.state.partial and not span.last.batch.misdated:
            return [span.first, span.last]
    return []


def _order(fix: Turn) -> tuple[int, versions.Key]:
    return _BASES.index(fix.basis), versions.key(fix.release)
