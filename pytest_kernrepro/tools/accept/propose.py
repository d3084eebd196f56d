"""Turns confirmed results into header edits. Nothing here writes a file."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass, field

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus import edit
from pytest_kernrepro.guest.common.treenames import is_tree
from pytest_kernrepro.history.components import differing, summary
from pytest_kernrepro.history.latest import Cell
from pytest_kernrepro.history.records import CLEAN, FAILING, OBSERVED, ResultRef
from pytest_kernrepro.logs.derive import derive, is_silent
from pytest_kernrepro.model import Case, Condition, Entry, KernreproError, Observation, Repro, Signature
from pytest_kernrepro.rules import conditions
from pytest_kernrepro.rules.signature import describe, matches
from pytest_kernrepro.tools.accept import bounds
from pytest_kernrepro.tools.accept.bounds import BuildOnStack
from pytest_kernrepro.tools.accept.repro_history import ReproHistory


@dataclass
class Proposal:
    """The edits of one reproducer. Each message starts with the case and the stack that it is about."""

    before: Repro
    after: Repro
    accepted: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def is_red(cell: Cell) -> bool:
    return cell.error is not None or cell.ref.state.red


def propose(repro: Repro, evidence: ReproHistory, stacks: Collection[str] | None) -> Proposal:
    """For each red result on those stacks that the header does not yet account for: an edit, or why there is none."""
    proposal = Proposal(repro, repro)
    cases = {case.name: case for case in repro.cases}
    # Fixes first: they may split entries, which new failures are then compared with.
    for (name, track), cell in sorted(evidence.cells.items(), key=lambda item: item[1].ref.state.verdict != "fixed"):
        if name not in cases or not is_red(cell) or (stacks is not None and cell.ref.batch.stack not in stacks):
            continue
        try:
            proposal.after, words = _accept(proposal.after, cases[name], cell, evidence)
            proposal.accepted += [f"{repro.id}::{name}[{track}]: {words}"] if words else []
        except KernreproError as error:
            proposal.refused.append(f"{repro.id}::{name}[{track}]: {error}")
    return proposal


def _accept(repro: Repro, case: Case, cell: Cell, evidence: ReproHistory) -> tuple[Repro, str]:
    point = cell.error or cell.ref
    result, seen = evidence.history.result(point), evidence.seen(point)
    if result.verdict == "error":
        raise KernreproError(f"an error says nothing about the build; put it right and run again ({result.reason})")
    if seen is None:
        raise KernreproError("the results folder lacks the facts of its build; run it again")
    if point.state.script != evidence.script:
        raise KernreproError(f"the script has been edited since it gave `{result.verdict}`; run it again")
    if result.verdict == "flaky":
        raise KernreproError("a flaky result is no evidence; if the bug comes and goes, give its entry `flaky = true`")
    if point.state.partial:
        raise KernreproError("only each autotuner's first configuration was compiled; run it with `--configs all`")
    if point.batch.misdated:
        raise KernreproError("it is dated in the future, so what came before it is unknown; set the clock, run again")
    if result.runs < 2:
        raise KernreproError(f"`{result.verdict}` was not confirmed by another run; run it again")
    if result.verdict == "fixed":
        return _accept_fix(repro, case, seen, evidence)
    return _accept_failure(repro, case, seen, point, evidence)


def _reread(repro: Repro, source: str) -> Repro:
    """The cases stay as they are: no edit changes them, and a test file's are not in its header."""
    return dataclasses.replace(corpus.parse(source, repro.path, repro.id, vendors.distributions()), cases=repro.cases)


def _only(names: tuple[str, ...], repro: Repro) -> tuple[str, ...]:
    """Return the names for an entry's `cases`, or refuse if a `*` in a test's own name would take in another test."""
    globs = Entry(Signature(), cases=tuple(name for name in names if "*" in name))
    if globs.cases and (other := next((c for c in repro.cases if c.name not in names and globs.covers(c)), None)):
        raise KernreproError(
            f"an entry would read the * in a test's name as a wildcard, and cover {other.name} too; "
            "give that parameter an id without one, as in pytest.param(..., id=...)"
        )
    return names


def _open_entries(repro: Repro, case: Case, seen: BuildOnStack) -> dict[int, Entry]:
    return {
        n: entry for n, entry in enumerate(repro.entries) if entry.covers(case) and conditions.is_open(entry, *seen)
    }


def _components(repro: Repro, case: Case, seen: BuildOnStack) -> list[str]:
    return bounds.components(repro, case, seen.build, vendors.distributions())


def _accept_fix(repro: Repro, case: Case, seen: BuildOnStack, evidence: ReproHistory) -> tuple[Repro, str]:
    entries = {index: entry for index, entry in _open_entries(repro, case, seen).items() if not entry.flaky}
    if not entries:
        return repro, ""
    since, words = _since_last_failure(repro, case, seen, evidence)
    keys = _components(repro, case, seen)
    if hidden := bounds.checkouts(seen.build, keys):
        raise KernreproError(
            f"a checkout hides the installed {' and '.join(hidden)}, so no release has been seen to have the fix; "
            "run a release that has it"
        )
    source = repro.source
    for index, entry in entries.items():
        fixed, still = _split(repro, entry, seen, evidence)
        condition = _sparing_failures({**bounds.place(seen.build, entry), **since}, keys, entry, fixed, seen, evidence)
        if still:
            source = edit.set_cases(source, index, _only(still, repro))
            cured = dataclasses.replace(entry, cases=_only(fixed, repro), fixed=(*entry.fixed, condition))
            source = edit.add_entry(source, cured)
        else:
            source = edit.add_fixed(source, index, condition)
    return _reread(repro, source), words


def _sparing_failures(
    condition: Condition,
    keys: list[str],
    entry: Entry,
    cases: tuple[str, ...],
    seen: BuildOnStack,
    evidence: ReproHistory,
) -> Condition:
    """Narrow a new `fixed` until it leaves out every build that is on record as failing, or refuse."""
    failing = [
        other
        for other in evidence.failing_builds(cases)
        if bounds.may_be_open(entry, other) and not bounds.checkouts(other.build, keys)  # a checkout is no release
    ]
    condition = bounds.excluding(condition, seen, failing, keys)
    if covered := next((other for other in failing if bounds.may_hold(condition, other)), None):
        changed = summary(differing(covered.build, seen.build))
        raise KernreproError(
            f"build {covered.build.id} is on record as failing, and no bound can tell it from the fixed one "
            f"({f'what differs: {changed}' if changed else 'it is the same build'}); find the cause and edit the entry"
        )
    return condition


def _since_last_failure(repro: Repro, case: Case, seen: BuildOnStack, evidence: ReproHistory) -> tuple[Condition, str]:
    failure = evidence.last_failure(case.name, seen)
    bad = evidence.seen(failure) if failure else None
    if not failure or not bad:
        raise KernreproError(
            "it has never been seen to fail on this target, so nothing shows what fixed it; "
            "run a build that has the bug, or narrow the entry's `when`"
        )
    if failure.state.script != evidence.script:
        raise KernreproError(
            "the script has been edited since it last failed, and the edit may be what cured it; "
            "run the old build again"
        )
    moved = bounds.moved(_components(repro, case, seen), bad.build, seen.build)
    if not moved:
        changed = summary(differing(bad.build, seen.build))
        raise KernreproError(
            f"no version changed since it last failed, among those that it depends on "
            f"({f'what did change: {changed}' if changed else 'the build is the same'}), "
            "so no bound can tell the fixed build from the failing one; find the cause and edit the entry. "
            "A package counts only if `dependencies` lists it"
        )
    change = ", ".join(
        f"{key} {conditions.fact(key, *bad) or 'none'} -> {conditions.fact(key, *seen)}" for key in moved
    )
    if all(bound.startswith("<") for bound in moved.values()):
        raise KernreproError(f"going back ({change}) is no fix; give the entry's `when` a lower bound")
    settings = [name for name in ("switches", "properties") if getattr(bad.build, name) != getattr(seen.build, name)]
    note = f"; {' and '.join(settings)} changed too, so check that they are not the cure" * bool(settings)
    if own := [name for name in seen.build.compilers if is_tree(name) and name.partition(" ")[2] in moved]:
        note += f"; the build has {' and '.join(own)}, so check that the release has the fix"
    return {key: (bound.replace("<=", "=="),) for key, bound in moved.items()}, f"fixed by {change}{note}"


def _split(
    repro: Repro, entry: Entry, seen: BuildOnStack, evidence: ReproHistory
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The entry's cases that the fix may cover, and those that still fail on this build."""
    fixed: list[str] = []
    still: list[str] = []
    for case in filter(entry.covers, repro.cases):
        point = evidence.latest(case.name, seen)
        if conditions.unmet(repro, case, *seen) or (point and point.state.verdict == "skip"):
            fixed.append(case.name)
        elif point and point.state.verdict in OBSERVED:
            (fixed if point.state.verdict in CLEAN else still).append(case.name)
        elif not evidence.has_run(case.name, seen) and corpus.holds_tests(repro):
            still.append(case.name)  # the test may exist only on other stacks, so nobody can be asked to run it
        else:
            raise KernreproError(f"its entry also covers {case.name}, which has no result on this build; run that too")
    return tuple(fixed), tuple(still)


def _accept_failure(
    repro: Repro, case: Case, seen: BuildOnStack, point: ResultRef, evidence: ReproHistory
) -> tuple[Repro, str]:
    runs = evidence.observations(point)
    if not runs:
        raise KernreproError("the results folder lacks its output; run it again")
    if _is_expected(repro, case, seen, runs[0]):
        return repro, ""
    if hidden := bounds.checkouts(seen.build, _components(repro, case, seen)):
        raise KernreproError(
            f"a checkout hides the installed {' and '.join(hidden)}, and an entry would blame that release; "
            "run a release, or write the entry by hand"
        )
    closed = [
        entry
        for entry in repro.entries
        if entry.covers(case) and conditions.applies(entry, *seen) and matches(entry.signature, runs[0])
    ]
    signature = closed[0].signature if closed else _signature(runs, evidence.history.result(point).varies)
    cases = _failing_alike(repro, signature, seen, evidence)
    when = _where_seen(repro, case, cases, seen, evidence)
    if closed and not any(value.startswith(">=") for values in when.values() for value in values):
        raise KernreproError(
            "it regressed, and no version has gone up since a clean run, "
            f"so the `fixed` of the entry on line {closed[0].line} may be wrong; correct that, or find the cause"
        )
    bugs = tuple(each.name for each in repro.cases if each.role == "bug")
    covers_all = cases == bugs and not corpus.holds_tests(repro)  # a test file may have tests that have not run
    entry = Entry(signature, when, cases=() if covers_all else _only(cases, repro))
    note = "; it printed nothing that tells it from other bugs" * (not closed and is_silent(runs[0]))
    words = f"{'the bug is back' if closed else 'a new failure'}, {describe(signature)}{note}"
    return _reread(repro, edit.add_entry(repro.source, entry)), words


def _is_expected(repro: Repro, case: Case, seen: BuildOnStack, failure: Observation) -> bool:
    return any(matches(entry.signature, failure) for entry in _open_entries(repro, case, seen).values())


def _signature(runs: list[Observation], varies: bool) -> Signature:
    signature = derive(*runs, varies=varies)
    if not matches(signature, runs[0]):
        raise KernreproError("no signature could be derived from its output; write the entry by hand")
    return signature


def _failing_alike(repro: Repro, signature: Signature, seen: BuildOnStack, evidence: ReproHistory) -> tuple[str, ...]:
    """The cases that one new entry can cover."""
    names = []
    for case in repro.cases:
        point = evidence.latest(case.name, seen)
        failure = evidence.history.result(point).observation if point and point.state.verdict in FAILING else None
        if failure and matches(signature, failure) and not _is_expected(repro, case, seen, failure):
            names.append(case.name)
    return tuple(names)


def _where_seen(
    repro: Repro, case: Case, cases: tuple[str, ...], seen: BuildOnStack, evidence: ReproHistory
) -> Condition:
    """The build's target, less the versions and stacks where the cases ran clean or have not run."""
    when = bounds.place(seen.build)
    for clean in evidence.clean_builds(case.name, seen):
        if bounds.may_hold(when, BuildOnStack(clean, seen.stack)):
            moved = bounds.moved(_components(repro, case, seen), clean, seen.build)
            when.update({key: (",".join([*when.get(key, ()), bound]),) for key, bound in moved.items()})
    others = [*evidence.elsewhere(cases, seen, OBSERVED - FAILING), *evidence.untried(cases, seen)]
    return bounds.excluding(when, seen, others)
