"""Asks the oracle, for `check`, `bisect`, `sweep` and `reduce`, whether a build shows one particular bug."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pytest_kernrepro import corpus
from pytest_kernrepro.engine import tracked_bug as targets
from pytest_kernrepro.engine.jobs import Hooks, RunOutput
from pytest_kernrepro.engine.oracle import Decision, Question, decide
from pytest_kernrepro.engine.reach import past
from pytest_kernrepro.engine.reach.places import Place
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.engine.tracked_bug import TrackedBug
from pytest_kernrepro.logs.derive import derive
from pytest_kernrepro.model import Build, Case, Entry, KernreproError, Observation, Repro, Signature, Verdict
from pytest_kernrepro.rules import conditions, verdict
from pytest_kernrepro.rules.signature import describe
from pytest_kernrepro.rules.verdict import ExpectedFailure, Policy

#: `other` is another failure, and `error` a run that says nothing about the build.
Outcome = Literal["bug", "gone", "other", "error", "flaky"]

#: A followed bug always counts as open, so no run of it is `regressed`. `pass` is for a script that names no bug.
OUTCOMES: dict[Verdict, Outcome] = {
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
_PLACE_KEYS = (*conditions.NAME_KEYS, "arch")
_FLAKY_REMEDY = "say with --runs how many clean runs in a row count as gone"
_NOT_SHOWN_BY_COMPILING = (
    "it compiles, but this bug may show only where kernels run; if compiling does show it, "
    'put `mode = "compile"` in its entry\'s `when`, or give its signature with --match'
)


@dataclass(frozen=True)
class Request:
    """What the user asked to follow."""

    repro: Repro
    case: str | None = None
    signature: Signature | None = None  # in place of the header's
    runs: int | None = None  # for a flaky bug: one failure shows it, and this many clean runs count as gone


@dataclass(frozen=True)
class BugCheck:
    outcome: Outcome
    reason: str = ""
    runs: tuple[RunOutput, ...] = ()

    @property
    def seen(self) -> Observation:
        return self.runs[-1].observation


@dataclass(frozen=True)
class Oracle:
    """Judges runs against one bug."""

    target: TrackedBug
    runs: int | None = None
    flaky: bool = False  # the header says so
    compiling_shows_it: bool = True
    failure: tuple[Build, Place] | None = None  # a build that has shown the bug, and where in the script

    def __str__(self) -> str:
        return ", or ".join(map(describe, self.target.signatures))

    def for_variant(self, repro: Repro, case: Case) -> Oracle:
        """The same bug, looked for in a variant of the script or the case."""
        return replace(self, target=replace(self.target, repro=repro, case=case), failure=None)

    def having_seen(self, runner: Runner, found: BugCheck) -> Oracle:
        """The same bug, with what a finding has taught about it: where it fails, and that compiling shows it."""
        if found.outcome != "bug":
            return self
        place = past.place_in(found.seen, corpus.files_of(self.target.repro))
        compiling_shows_it = self.compiling_shows_it or runner.stack.mode == "compile"
        return replace(self, compiling_shows_it=compiling_shows_it, failure=self.failure or (runner.build, place))

    def run_unconfirmed(self, runner: Runner, hooks: Hooks | None = None) -> BugCheck:
        """Run the case once, unless `--runs` is set. Confirm with `decide` before reporting the outcome."""
        return self.decide(runner, hooks) if self.runs else self.once(runner, hooks)

    def decide(
        self, runner: Runner, hooks: Hooks | None = None, earlier: Sequence[RunOutput] = (), least: int = 1
    ) -> BugCheck:
        """Run the case until enough runs agree, and at least `least` of them for the bug or its absence."""
        found = self._find(runner, self._policy(least), hooks, earlier)
        if found.outcome == "gone" and self.flaky and not self.runs:
            return replace(found, outcome="flaky", reason=f"the bug does not fail every time: {_FLAKY_REMEDY}")
        return found

    def once(self, runner: Runner, hooks: Hooks | None = None, *, fresh: bool = False) -> BugCheck:
        """Run the case exactly once, and in a new interpreter if `fresh` is set."""
        return self._find(runner, verdict.single_run(fresh=fresh), hooks)

    def too_few_runs_reason(self, runner: Runner, hooks: Hooks | None = None) -> str:
        """Why `runs` clean runs are too few to call the bug gone, going by how often it shows on this build; or ""."""
        if not self.runs:
            return ""
        tries = max(self.runs, BOUNDARY_RUNS)
        shown = sum(self.once(runner, hooks, fresh=True).outcome == "bug" for _ in range(tries))
        if (1 - shown / tries) ** self.runs <= _RISK:
            return ""
        return f"the bug showed in {shown} of {tries} runs, so {self.runs} clean ones can be luck: raise --runs"

    def _policy(self, least: int) -> Policy:
        clean = self.runs or max(least, verdict.RUNS["fixed"])
        policy = Policy({"xfail": max(least, verdict.RUNS["fail"]), "fixed": clean, "pass": clean})
        if self.runs or self.flaky:
            policy = replace(policy, decisive=("error", "xfail"))
        return replace(policy, new_interpreters=range(sys.maxsize)) if self.runs else policy

    def _find(self, runner: Runner, policy: Policy, hooks: Hooks | None, earlier: Sequence[RunOutput] = ()) -> BugCheck:
        entries = tuple(map(Entry, self.target.signatures))
        visible = runner.stack.mode != "compile" or self.compiling_shows_it
        expected = tuple(ExpectedFailure(index, entry, False, visible) for index, entry in enumerate(entries))
        # The entries tell the guest which lines must survive the cutting of a long log.
        repro = replace(self.target.repro, entries=entries)
        place = self.failure and past.on_build(self.failure[1], repro, self.failure[0], runner.build)
        decision = decide(
            runner, Question(repro, self.target.case, expected, policy, hooks or {}, place=place), earlier
        )
        if decision.settled.verdict == "pass" and (expected or runner.stack.compiles_first_config_only):
            return BugCheck("error", _NOT_SHOWN_BY_COMPILING if expected else verdict.FIRST_CONFIG_ONLY, decision.runs)
        return BugCheck(OUTCOMES[decision.settled.verdict], _reason(decision), decision.runs)


def _reason(decision: Decision) -> str:
    settled = decision.settled
    if settled.failed:
        return targets.summary(decision.shown.observation)
    if settled.verdict == "flaky":
        story = ", then ".join(ran.observation.ending for ran in decision.runs[-2:])
        return f"the runs disagree ({story}): {_FLAKY_REMEDY}"
    if settled.verdict == "skip" and not decision.shown.observation.clean:
        return f"the script cannot run here: {settled.reason}"
    return settled.reason


def declared(request: Request, runner: Runner) -> Oracle:
    """The bug that the request or the header names. It has no signature if neither does.

    Versions in `when` and `fixed` play no part, since they are what a search sets out to find.
    """
    case = targets.pick_case(request.repro, request.case, runner)
    if request.signature:
        return Oracle(TrackedBug(request.repro, case, (request.signature,)), request.runs)
    entries = [entry for entry in request.repro.entries if entry.covers(case)]
    here = [entry for entry in entries if _holds_here(entry, runner, _PLACE_KEYS)]
    return _of_entries(request, case, here or entries, runner)


def _of_entries(request: Request, case: Case, entries: Sequence[Entry], runner: Runner) -> Oracle:
    signatures = tuple(dict.fromkeys(entry.signature for entry in entries))
    compiling_shows_it = not entries or any(_is_shown_by_compiling(entry, runner) for entry in entries)
    flaky = any(entry.flaky for entry in entries)
    return Oracle(TrackedBug(request.repro, case, signatures), request.runs, flaky, compiling_shows_it)


def _is_shown_by_compiling(entry: Entry, runner: Runner) -> bool:
    """Whether the entry says so, as it must for pytest: by its `mode`, or by naming this compile stack."""
    if "mode" in entry.when:
        return conditions.holds({"mode": entry.when["mode"]}, replace(runner.build, mode="compile"), "")
    return "stack" in entry.when and runner.stack.mode == "compile" and _holds_here(entry, runner, ("stack",))


def _holds_here(entry: Entry, runner: Runner, keys: Sequence[str]) -> bool:
    when = {key: values for key, values in entry.when.items() if key in keys}
    return conditions.applies(replace(entry, when=when), runner.build, runner.stack.name)


def derived(oracle: Oracle, runner: Runner, found: BugCheck, hooks: Hooks | None = None) -> tuple[Oracle, BugCheck]:
    """Follow the failure that was found, leaving out of its signature what a second run prints differently."""
    again = oracle.once(runner, hooks, fresh=True)
    runs = [found.runs[-1], *again.runs]
    failures = [found.seen, *([again.seen] if again.outcome == "other" else [])]
    target = replace(oracle.target, signatures=(derive(*failures, exact=False),))
    oracle = replace(oracle, target=target, compiling_shows_it=runner.stack.mode == "compile")
    return oracle, oracle.decide(runner, hooks, runs[:1] if oracle.runs else runs)


def failing(request: Request, runner: Runner, hooks: Hooks | None = None) -> tuple[Oracle, BugCheck]:
    """The bug that a script shows on this stack, confirmed. Anything else is an error."""
    oracle = declared(request, runner)
    place = f"{request.repro.path} on {runner.stack.name}"
    if oracle.flaky and not oracle.runs:
        raise KernreproError(f"{place}: the bug does not fail every time: {_FLAKY_REMEDY}")
    found = oracle.decide(runner, hooks)
    if found.outcome == "other" and not (
        request.signature or targets.applying(request.repro, oracle.target.case, runner)
    ):
        oracle, found = derived(oracle, runner, found, hooks)
    if found.outcome == "gone":
        raise KernreproError(f"{place}: does not fail; name a stack where it does with --device")
    if found.outcome != "bug":
        raise KernreproError(f"{place}: {explain(oracle, found)}")
    return oracle.having_seen(runner, found), found


def explain(oracle: Oracle, found: BugCheck) -> str:
    """A finding in one sentence, with what to do about another failure."""
    if found.outcome == "bug":
        return f"the same bug: {found.reason}"
    if found.outcome == "gone":
        return f"gone: {len(found.runs)} clean run{'s' * (len(found.runs) > 1)}"
    if found.outcome != "other":
        return found.reason
    options = as_options(derive(found.seen, exact=False))
    if not oracle.target.signatures:
        return f"fails with {found.reason}, but no xfail entry says whether that is the bug. If it is, pass {options}"
    return f"another failure: {found.reason}; the bug is {oracle}. To follow this failure instead, pass {options}"


def as_options(signature: Signature) -> str:
    values = [("raises", signature.raises), ("signal", signature.signal), ("exit", signature.exit)]
    values += [("match", pattern) for pattern in signature.match]
    words = [f"--{name}={shlex.quote(str(value))}" for name, value in values if value is not None]
    return " ".join(["--hang", *words] if signature.hang else words)
