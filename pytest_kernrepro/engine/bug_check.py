"""Asks the oracle, for `check`, `bisect`, `sweep` and `reduce`, whether a build shows one particular bug."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pytest_kernrepro import corpus
from pytest_kernrepro.engine import lookup, oracle
from pytest_kernrepro.engine.jobs import Hooks
from pytest_kernrepro.engine.oracle import Decision, Question, Run
from pytest_kernrepro.engine.reach import past
from pytest_kernrepro.engine.reach.places import Place
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.engine.testfiles import OneTest
from pytest_kernrepro.engine.testverdicts import FileWideEntries
from pytest_kernrepro.logs.derive import derive
from pytest_kernrepro.logs.excerpt import identifying_lines
from pytest_kernrepro.model import EXIT_SKIP, Build, Case, Entry, KernreproError, Observation, Repro, Signature, Verdict
from pytest_kernrepro.rules import conditions, verdict
from pytest_kernrepro.rules.signature import describe, text_of
from pytest_kernrepro.rules.verdict import ExpectedFailure, Policy

#: `other` is another failure, and `error` a run that says nothing about the build.
Outcome = Literal["bug", "gone", "other", "error", "flaky"]

#: A tracked bug always counts as open, so no run of it is `regressed`. `pass` is for a script that names no bug.
_OUTCOMES: dict[Verdict, Outcome] = {
    "xfail": "bug",
    "fixed": "gone",
    "pass": "gone",
    "changed": "other",
    "fail": "other",
    "flaky": "flaky",
    "error": "error",
    "skip": "error",
}
#: Runs on each side of a search's answer. Whatever a flaky bug's rate, it fakes both sides at most once in 1,024.
BOUNDARY_RUNS = 5
#: With `--runs`, the greatest chance of a missed failure at which a search still gives its answer.
_RISK = 0.01
_EVERY_RUN = range(sys.maxsize)
_FLAKY_REMEDY = "say with --runs how many clean runs in a row count as gone"
_NOT_SHOWN_BY_COMPILING = (
    "it compiles, but this bug may show only where kernels run; if compiling does show it, "
    'put `mode = "compile"` in its entry\'s `when`, or give its signature with --match'
)


@dataclass(frozen=True)
class Request:
    repro: Repro
    case: str | None = None
    signature: Signature | None = None  # in place of the header's
    runs: int | None = None  # for a flaky bug: one failure shows it, and this many clean runs count as gone


@dataclass(frozen=True)
class BugCheck:
    """Says whether a build showed the bug, and in which runs."""

    outcome: Outcome
    reason: str = ""
    runs: tuple[Run, ...] = ()

    @property
    def observation(self) -> Observation:
        return self.runs[-1].observation


@dataclass(frozen=True)
class TrackedBug:
    """Describes one bug as one case of one script shows it, and checks builds for it."""

    repro: Repro
    case: Case
    signatures: tuple[Signature, ...]  # any of them is the bug
    runs: int | None = None
    flaky: bool = False  # the header says so
    compiling_shows_it: bool = True
    failure: tuple[Build, Place] | None = None  # a build that has shown the bug, and where in the script
    file_wide: frozenset[Signature] = frozenset()  # the header gives these to every test of a test file

    def __str__(self) -> str:
        return ", or ".join(map(describe, self.signatures))

    def for_variant(self, repro: Repro, case: Case) -> TrackedBug:
        """Return the same bug, to be looked for in a variant of the script or the case, and in that case alone."""
        return replace(self, repro=repro, case=case, failure=None, file_wide=frozenset())

    def learning_from(self, runner: Runner, check: BugCheck) -> TrackedBug:
        """Return the same bug, with what a check has shown of it: where it fails, and whether compiling shows it."""
        if check.outcome != "bug":
            return self
        place = past.place_in(check.observation, corpus.files_of(self.repro))
        compiling_shows_it = self.compiling_shows_it or runner.stack.mode == "compile"
        return replace(self, compiling_shows_it=compiling_shows_it, failure=self.failure or (runner.build, place))

    def run_once(self, runner: Runner, hooks: Hooks | None = None, *, fresh: bool = False) -> BugCheck:
        """Run the case exactly once, and in a new interpreter if `fresh` is set."""
        decision = oracle.decide(runner, self._question(runner, verdict.single_run(fresh=fresh), hooks))
        return self._as_check(runner, decision)

    def run_unconfirmed(self, runner: Runner, hooks: Hooks | None = None) -> BugCheck:
        """Run the case once, unless `--runs` is set. Use `confirm` before reporting the outcome."""
        return self.confirm(runner, hooks) if self.runs else self.run_once(runner, hooks)

    def confirm(
        self, runner: Runner, hooks: Hooks | None = None, earlier: Sequence[Run] = (), least: int = 1
    ) -> BugCheck:
        """Run the case until enough runs agree, and at least `least` of them for the bug or its absence."""
        question = self._question(runner, self._policy(least), hooks)
        decision = oracle.decide(runner, question, earlier)
        if self.file_wide and decision.shown.observation.clean:
            decision = FileWideEntries(lookup.tests_of(self.repro, runner)).corrected(runner, question, decision)
        check = self._as_check(runner, decision)
        if check.outcome == "gone" and self.flaky and not self.runs:
            return replace(check, outcome="flaky", reason=f"the bug does not fail every time: {_FLAKY_REMEDY}")
        return check

    def too_few_runs_reason(self, runner: Runner) -> str:
        """Return why `runs` clean runs cannot show that the bug is gone, given how often it shows here; or ""."""
        if not self.runs:
            return ""
        tries = max(self.runs, BOUNDARY_RUNS)
        sample = Policy(runs={}, new_interpreters=_EVERY_RUN, least_runs=tries)
        judgements = oracle.decide(runner, self._question(runner, sample)).judgements
        shown = sum(each.verdict == "xfail" for each in judgements)
        if (1 - shown / tries) ** self.runs <= _RISK:
            return ""
        return f"the bug showed in {shown} of {tries} runs, so {self.runs} clean ones can be luck: raise --runs"

    def _policy(self, least: int) -> Policy:
        clean = self.runs or max(least, verdict.RUNS["fixed"])
        policy = Policy({"xfail": max(least, verdict.RUNS["fail"]), "fixed": clean, "pass": clean})
        if self.runs or self.flaky:
            policy = replace(policy, decisive=("error", "xfail"))
        return replace(policy, new_interpreters=_EVERY_RUN) if self.runs else policy

    def _question(self, runner: Runner, policy: Policy, hooks: Hooks | None = None) -> Question:
        entries = tuple(Entry(s, cases=() if s in self.file_wide else (self.case.name,)) for s in self.signatures)
        visible = runner.stack.mode != "compile" or self.compiling_shows_it
        expected = tuple(ExpectedFailure(index, entry, False, visible) for index, entry in enumerate(entries))
        # The entries tell the guest which lines must survive the cutting of a long log.
        repro = replace(self.repro, entries=entries)
        place = self.failure and past.on_build(self.failure[1], repro, self.failure[0], runner.build)
        return Question(repro, self.case, expected, policy, hooks or {}, place=place)

    def _as_check(self, runner: Runner, decision: Decision) -> BugCheck:
        settled, shown = decision.settled, decision.shown.observation
        outcome, reason = _OUTCOMES[settled.verdict], settled.reason
        if settled.verdict == "pass" and self.signatures:  # pytest claims no fix from these runs either
            outcome, reason = "error", reason or _NOT_SHOWN_BY_COMPILING
        elif settled.verdict == "pass" and runner.stack.compiles_first_config_only:
            outcome, reason = "error", verdict.FIRST_CONFIG_ONLY
        elif settled.failed:
            reason = summary(shown)
        elif settled.verdict == "flaky":
            endings = ", then ".join(run.observation.ending for run in decision.runs[-2:])
            reason = f"the runs disagree ({endings}): {_FLAKY_REMEDY}"
        elif settled.verdict == "skip" and not shown.clean:
            reason = f"the script cannot run here: {reason}"
        return BugCheck(outcome, reason, decision.runs)


def declared(request: Request, runner: Runner) -> TrackedBug:
    """Return the bug that the request or the header names. It has no signature if neither does.

    Versions in `when` and `fixed` play no part, since they are what a search sets out to find.
    """
    case = lookup.pick_case(request.repro, request.case, runner)
    if request.signature:
        return TrackedBug(request.repro, case, (request.signature,), request.runs)
    entries = [entry for entry in request.repro.entries if entry.covers(case)]
    entries = [entry for entry in entries if _holds_here(entry, runner, (*conditions.NAME_KEYS, "arch"))] or entries
    signatures = tuple(dict.fromkeys(entry.signature for entry in entries))
    named = {entry.signature for entry in entries if entry.cases or not isinstance(case, OneTest)}
    flaky = any(entry.flaky for entry in entries)
    by_compiling = not entries or any(_is_shown_by_compiling(entry, runner) for entry in entries)
    file_wide = frozenset(signatures) - named
    return TrackedBug(request.repro, case, signatures, request.runs, flaky, by_compiling, file_wide=file_wide)


def _is_shown_by_compiling(entry: Entry, runner: Runner) -> bool:
    """Return whether the entry says so, as it must for pytest: by its `mode`, or by naming this compile stack."""
    if "mode" in entry.when:
        return conditions.holds({"mode": entry.when["mode"]}, replace(runner.build, mode="compile"), "")
    return "stack" in entry.when and runner.stack.mode == "compile" and _holds_here(entry, runner, ("stack",))


def _holds_here(entry: Entry, runner: Runner, keys: Sequence[str]) -> bool:
    when = {key: values for key, values in entry.when.items() if key in keys}
    return conditions.applies(replace(entry, when=when), runner.build, runner.stack.name)


def derived(
    bug: TrackedBug, runner: Runner, check: BugCheck, hooks: Hooks | None = None
) -> tuple[TrackedBug, BugCheck]:
    """Track the failure that a check found, leaving out of its signature what a second run prints differently."""
    again = bug.run_once(runner, hooks, fresh=True)
    failures = [check.observation, *([again.observation] if again.outcome == "other" else [])]
    bug = replace(bug, signatures=(derive(*failures, exact=False),), compiling_shows_it=runner.stack.mode == "compile")
    return bug, bug.confirm(runner, hooks, check.runs[-1:] if bug.runs else (check.runs[-1], *again.runs))


def reproduce(request: Request, runner: Runner, hooks: Hooks | None = None) -> tuple[TrackedBug, BugCheck]:
    """Return the bug that a script shows on this stack and the check that confirms it, or raise `KernreproError`."""
    bug = declared(request, runner)
    place = f"{request.repro.path} on {runner.stack.name}"
    if bug.flaky and not bug.runs:
        raise KernreproError(f"{place}: the bug does not fail every time: {_FLAKY_REMEDY}")
    check = bug.confirm(runner, hooks)
    if check.outcome == "other" and not (request.signature or lookup.entries_here(request.repro, bug.case, runner)):
        bug, check = derived(bug, runner, check, hooks)
    if check.outcome == "gone":
        raise KernreproError(f"{place}: does not fail; name a stack where it does with --device")
    if check.outcome != "bug":
        raise KernreproError(f"{place}: {explain(bug, check)}")
    return bug.learning_from(runner, check), check


def require_verdict(repro: Repro, runner: Runner, decision: Decision) -> None:
    """Raise `KernreproError` if the last run says nothing about the build."""
    judgement, last = decision.judgements[-1], decision.runs[-1].observation
    if judgement.verdict == "skip" and not last.clean:
        raise KernreproError(
            f"{repro.path}: says that it cannot run on {runner.stack.name} (exit {EXIT_SKIP}): {judgement.reason}"
        )
    if judgement.verdict in ("error", "skip"):
        is_failure = not (last.fault or last.clean)
        unless = " If the bug itself causes this, write an xfail entry with a `match`." if is_failure else ""
        raise KernreproError(f"{repro.path}: the run on {runner.stack.name} shows no bug: {judgement.reason}{unless}")


def explain(bug: TrackedBug, check: BugCheck) -> str:
    """Put a check's outcome in one sentence, and say how to follow another failure."""
    if check.outcome == "bug":
        return f"the same bug: {check.reason}"
    if check.outcome == "gone":
        return f"gone: {len(check.runs)} clean run{'s' * (len(check.runs) > 1)}"
    if check.outcome != "other":
        return check.reason
    options = as_options(derive(check.observation, exact=False))
    if not bug.signatures:
        return f"fails with {check.reason}, but no xfail entry says whether that is the bug. If it is, pass {options}"
    return f"another failure: {check.reason}; the bug is {bug}. To follow this failure instead, pass {options}"


def summary(failure: Observation) -> str:
    """Return how a run ended, with the first line of its log that says why."""
    line = next(iter(identifying_lines(text_of(failure))), failure.ending)
    ending = "exit 0, with the failure in its output" if failure.clean else failure.ending
    return line if line.startswith(failure.ending) else f"{ending} ({line})"


def as_options(signature: Signature) -> str:
    values = [("raises", signature.raises), ("signal", signature.signal), ("exit", signature.exit)]
    values += [("match", pattern) for pattern in signature.match]
    words = [f"--{name}={shlex.quote(str(value))}" for name, value in values if value is not None]
    return " ".join(["--hang", *words] if signature.hang else words)
