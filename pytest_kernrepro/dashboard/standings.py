"""Decides where a bug stands with each vendor. A clean run counts only on a build that could have shown the bug."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pytest_kernrepro.dashboard import claims, hardware
from pytest_kernrepro.dashboard.bugs import Bug, Bugs
from pytest_kernrepro.dashboard.claims import Claim
from pytest_kernrepro.dashboard.columns import Columns
from pytest_kernrepro.dashboard.fixes import Fixes, Turn
from pytest_kernrepro.dashboard.names import STATES, BugState
from pytest_kernrepro.dashboard.releases import Releases
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import Cell
from pytest_kernrepro.history.records import CLEAN, OBSERVED, ResultRef
from pytest_kernrepro.history.timeline import Timeline

_RANK = {state: rank for rank, state in enumerate(STATES)}


@dataclass(frozen=True)
class Standing:
    """Says where a bug stands with one vendor. Each list of results has one for each track."""

    vendor: str  # "" if the bug names none and has run on none
    state: BugState
    failing: Sequence[ResultRef] = ()
    clean: Sequence[ResultRef] = ()  # on builds that could have shown the bug
    fixes: Sequence[Turn] = ()  # the one to name comes first
    breaks: Sequence[Turn] = ()
    promised: Sequence[str] = ()  # releases that an entry calls fixed, and that no run has confirmed
    claims: Sequence[Claim] = ()
    stale: bool = False
    only_compiled: bool = False  # none of this vendor's stacks ran a kernel

    @property
    def rank(self) -> int:
        return _RANK[self.state]

    @property
    def release(self) -> str:
        return self.fixes[0].release if self.fixes and self.state == "fixed" else ""

    @property
    def scopes(self) -> list[str]:
        found = list(dict.fromkeys(map(claims.scope, self.claims)))
        return found if all(found) else []

    @property
    def architectures(self) -> list[str]:
        """Those that its entries admit, if each of them rules some out."""
        limited = all(any("arch" in limit for limit in claim.limits) for claim in self.claims)
        admitted = (hardware.architectures(self.vendor, claim.limits) for claim in self.claims if limited)
        return _unique(hardware.arch_label(self.vendor, arch) for each in admitted for arch in each)


class Judge:
    """Finds the standings of one bug."""

    def __init__(
        self, history: History, bugs: Bugs, bug: Bug, columns: Columns, releases: Releases, stale_before: float
    ) -> None:
        self._history, self._bugs, self._bug, self._stale_before = history, bugs, bug, stale_before
        self._claims = claims.claims_of(bug)
        self._fixes = Fixes(history, bug, releases)
        self._cells: dict[str, list[Cell]] = defaultdict(list)
        self._masked: dict[str, list[Cell]] = defaultdict(list)
        self._lines: dict[str, list[Timeline]] = defaultdict(list)
        declared = {case.name: place for place, case in enumerate(bug.reproducers[0].repro.cases)}
        own = [cell for cell in bug.cells if cell.ref.state.role == "bug"] or list(bug.cells)
        own.sort(key=lambda cell: declared.get(cell.ref.state.case, 0))  # so that the author's first case is shown
        for cells, by_vendor in ((own, self._cells), (bug.masked, self._masked)):
            for cell in cells:
                by_vendor[columns.of(cell).vendor].append(cell)
        for line in bug.timelines:
            self._lines[line.vendor].append(line)
        self._columns = columns
        failures = [(line.mode, ref) for line in bug.timelines if (ref := self._last_failure(line))]
        self._modes_of_failures = {mode for mode, _ in failures}
        self._has_failed_on = {self._hardware(ref) for _, ref in failures}

    def standings(self) -> list[Standing]:
        """Return the bug's standing with each vendor that it names or has run on, worst first."""
        named = {claim.vendor for claim in self._claims} - {""}
        vendors = sorted({*named, *self._cells, *self._masked, *self._fixes.bisections})
        found = [each for vendor in vendors if (each := self._standing(vendor))]
        everywhere = [cell for cells in self._cells.values() for cell in cells]
        unrun = [claim for claim in self._claims if not claim.vendor and not self._was_run(claim, everywhere)]
        if not found or (unrun and all(each.rank > _RANK["reported"] for each in found)):
            promised = _unique(release for claim in unrun for release in claims.fixed_for(claim))
            found.append(Standing("", "reported" if unrun else "untried", promised=promised, claims=unrun))
        return sorted(found, key=lambda each: each.rank)

    def is_evidence(self, cell: Cell) -> bool:
        """Whether a clean result is from a stack on which the bug could have shown."""
        if cell.ref.state.verdict == "fixed" or self._hardware(cell.ref) in self._has_failed_on:
            return True
        if not self._claims:  # A compiler cannot show wrong values, nor an interpreter a compiler's crash.
            mode = self._columns.of(cell).mode
            return mode == "device" or mode in self._modes_of_failures or not self._modes_of_failures
        return any(self._concerns(claim, cell) for claim in self._claims)

    def _hardware(self, ref: ResultRef) -> tuple[object, ...]:
        build = self._history.build(ref.batch.build)
        return (build.vendor, build.mode, build.device, build.arch) if build else (ref.batch.track,)

    def _concerns(self, claim: Claim, cell: Cell) -> bool:
        ref, build = cell.ref, self._history.build(cell.ref.batch.build)
        if claim.entry is None or build is None:
            return self._columns.of(cell).vendor == claim.vendor
        return claim.entry in self._bug.entries_for(ref.state) and claims.can_show(claim.entry, build, ref.batch.stack)

    def _was_run(self, claim: Claim, cells: Iterable[Cell]) -> bool:
        observed = (cell for cell in cells if cell.ref.state.verdict in OBSERVED and not cell.ref.state.partial)
        return any(self._concerns(claim, cell) for cell in observed) or self._was_bisected(claim)

    def _was_bisected(self, claim: Claim) -> bool:
        found = (each for vendor, own in self._fixes.bisections.items() if claim.vendor in ("", vendor) for each in own)
        builds = ((self._history.build(id), each.stacks) for each in found for id in (each.old_build, each.new_build))
        return any(
            claim.entry is None or claims.can_show(claim.entry, build, stack)
            for build, stacks in builds
            if build
            for stack in stacks or ("",)
        )

    def _last_failure(self, line: Timeline) -> ResultRef | None:
        """One odd run does not count once steady ones have followed it."""
        for span in reversed(line.spans):
            state = span.last.state
            is_past_flake = state.verdict == "flaky" and not state.declared_flaky and span is not line.spans[-1]
            if self._bugs.shows(self._bug, state) and not is_past_flake:
                return span.last
        return None

    def _standing(self, vendor: str) -> Standing | None:
        cells, lines = self._cells[vendor], self._lines[vendor]
        own_claims = [claim for claim in self._claims if claim.vendor == vendor]
        failing = [cell.ref for cell in cells if self._bugs.shows(self._bug, cell.ref.state)]
        clean = [cell.ref for cell in cells if cell.ref.state.verdict in CLEAN and self.is_evidence(cell)]
        latest = set(failing)
        past = [ref for line in lines if (ref := self._last_failure(line)) and ref not in latest]
        cures = self._fixes.cures([*failing, *past], lines)
        fixes = self._fixes.ranked(vendor, cures.values(), clean, has_failed=bool(failing or past))
        still_there = [ref for ref in failing if ref not in cures]
        unrun = [claim for claim in own_claims if not self._was_run(claim, cells)]
        state: BugState
        if still_there:
            is_steady = any(ref.state.verdict != "flaky" for ref in still_there)
            state = "back" if self._fixes.came_back(still_there, fixes, lines) else "failing" if is_steady else "flaky"
        elif bisected := self._fixes.state_after_a_break(vendor):
            state = bisected
        elif self._is_unjudged(vendor, unrun, past) and not (clean and not unrun):
            state = "unjudged"
        elif unrun:
            state = "reported" if any(claim.entry for claim in unrun) else "untried"
        elif any(ref not in cures for ref in past):
            state = "stopped"
        elif fixes:
            state = "fixed"
        elif any(cell.ref.state.verdict in CLEAN for cell in cells):
            state = "unseen"
        else:
            return None
        shown = own_claims or [c for c in self._claims if not c.vendor and self._was_run(c, cells)]
        promised = [] if fixes else _unique(release for claim in shown for release in claims.fixed_for(claim))
        deciding = still_there or clean
        stale = bool(deciding) and all(ref.batch.time < self._stale_before for ref in deciding)
        breaks = self._fixes.breaks(vendor, failing, clean)
        failing = _one_for_each_track([*still_there, *failing])
        clean = [ref for ref in _one_for_each_track(clean) if all(ref.batch.track != f.batch.track for f in failing)]
        modes = {self._columns.of(cell).mode for cell in cells if cell.ref.state.verdict in OBSERVED}
        return Standing(vendor, state, failing, clean, fixes, breaks, promised, shown, stale, modes == {"compile"})

    def _is_unjudged(self, vendor: str, unrun: Sequence[Claim], past: Sequence[ResultRef]) -> bool:
        """Whether the runs that could have settled it gave an error, or failed in some other way."""
        cells = self._cells[vendor]
        tried = [*self._masked[vendor], *(cell for cell in cells if cell.ref.state.verdict == "error")]
        if unrun:
            return any(self._concerns(claim, cell) for claim in unrun for cell in tried)
        return bool(tried) and bool(past or not any(cell.ref.state.verdict in CLEAN for cell in cells))


def _one_for_each_track(refs: Iterable[ResultRef]) -> list[ResultRef]:
    found: dict[str, ResultRef] = {}
    for ref in refs:
        found.setdefault(ref.batch.track, ref)
    return list(found.values())


def _unique(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))
