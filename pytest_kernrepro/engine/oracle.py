"""The one loop that repeats a case until its verdict is settled. pytest and every command go through it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from pytest_kernrepro import corpus
from pytest_kernrepro.engine.jobs import Hooks, RunOutput
from pytest_kernrepro.engine.reach.doubts import doubts
from pytest_kernrepro.engine.reach.places import Place
from pytest_kernrepro.engine.reach.plan import Plan, plan
from pytest_kernrepro.engine.testfiles import OneTest
from pytest_kernrepro.model import EXIT_SKIP, Case, Observation, Repro, Signature, Stack
from pytest_kernrepro.rules import signature, verdict
from pytest_kernrepro.rules.verdict import ExpectedFailure, Judgement, Policy

if TYPE_CHECKING:
    from pytest_kernrepro.engine.runner import Runner

#: Among a run's notes, the key of the plan that they answer.
_PLAN = "plan"


@dataclass(frozen=True)
class Question:
    """A case, the failures that are expected of it, and how to run it."""

    repro: Repro
    case: Case
    expected: tuple[ExpectedFailure, ...] = ()
    policy: Policy = verdict.CONFIRMED
    hooks: Hooks = field(default_factory=dict)
    without_hooks: tuple[str, ...] = ()  # those of the stack's own that are left out
    want_ir: bool = False  # also from a clean run
    place: Place | None = None  # where the case failed before; None: ask the results folder

    @property
    def signatures(self) -> tuple[Signature, ...]:
        return tuple(standing.entry.signature for standing in self.expected)

    @property
    def may_be_fixed(self) -> bool:
        return any(each.visible and not (each.fixed or each.entry.flaky) for each in self.expected)


@dataclass(frozen=True)
class Decision:
    """A settled verdict, with the runs that it rests on and the judgement of each."""

    settled: Judgement
    runs: tuple[RunOutput, ...]
    judgements: tuple[Judgement, ...]

    @property
    def shown(self) -> RunOutput:
        """The run to show to the user: the last one that failed, or else the last one."""
        pairs = zip(self.runs[::-1], self.judgements[::-1], strict=True)
        return next((ran for ran, judged in pairs if judged.failed or not ran.observation.clean), self.runs[-1])


def decide(runner: Runner, question: Question, earlier: Sequence[RunOutput] = ()) -> Decision:
    """Run the case until the policy is satisfied. The `earlier` runs count, and are judged again."""
    runs = list(earlier) or [_run(runner, question, ())]
    if question.may_be_fixed and question.place is None and runs[0].observation.clean:
        question = replace(question, place=runner.where_it_failed(question.repro, question.case, question.signatures))
    judgements = [judge(runner.stack, question, ran) for ran in runs]
    while True:
        settled = verdict.settle(judgements, question.expected, question.policy)
        if settled and not _needs_watched_run(settled, question, runs):
            return Decision(settled, tuple(runs), tuple(judgements))
        runs.append(_run(runner, question, runs))
        judgements.append(judge(runner.stack, question, runs[-1]))


def _needs_watched_run(settled: Judgement, question: Question, runs: Sequence[RunOutput]) -> bool:
    """Whether a confirmed `fixed` would rest only on runs that were not watched for the place of the failure."""
    is_confirmed_fix = settled.verdict == "fixed" and "fixed" in question.policy.runs
    return is_confirmed_fix and not any(
        _plan_of(ran).is_thorough and _plan_of(ran).place == question.place for ran in runs
    )


def judge(stack: Stack, question: Question, ran: RunOutput) -> Judgement:
    """Judge one finished run. This runs nothing."""
    seen, watched = ran.observation, _plan_of(ran)
    found = replace(doubts(watched, ran, question.signatures), first_config_only=stack.compiles_first_config_only)
    if question.place and question.place.calls and watched.place != question.place:
        found = replace(found, no_work="")  # a later run shows whether it passes that place, which is better evidence
    return verdict.judge(seen, question.expected, machine_fault(seen, stack), found)


def machine_fault(seen: Observation, stack: Stack) -> str:
    """Return what a failed run's log shows of a fault of the machine or a limit of the mode, or ""."""
    if seen.exit in (0, EXIT_SKIP) or seen.fault:
        return ""
    from pytest_kernrepro.logs import faults

    found = faults.classify(signature.text_of(seen), stack.vendor, mode=stack.mode)
    return f"{found.meaning} {found.remedy}" if found and found.kind in ("machine", "limit") else ""


def _run(runner: Runner, question: Question, before: Sequence[RunOutput]) -> RunOutput:
    """Run the case once. Only a run that follows a clean one, or that is the only one, is watched thoroughly."""
    may_be_fixed = question.may_be_fixed and any(ran.observation.clean for ran in before)
    is_thorough = may_be_fixed or any(standing.fixed or standing.entry.flaky for standing in question.expected)
    try:
        watched = plan(
            question.repro,
            question.case,
            corpus.files_of(question.repro),
            signatures=question.signatures if is_thorough else (),
            may_be_fixed=may_be_fixed,
            place=question.place if may_be_fixed else None,
            card_is_made_up=runner.stack.mode == "interpret",
            is_test=isinstance(question.case, OneTest),
        )
    except RecursionError:  # an expression that is nested hundreds of levels deep
        watched = Plan(is_thorough=is_thorough, place=question.place)
    fresh = len(before) in question.policy.new_interpreters
    hooks = {**question.hooks, **watched.hooks()}
    ran = runner.attempt(
        question.repro,
        question.case,
        fresh=fresh,
        hooks=hooks,
        without_hooks=question.without_hooks,
        want_ir=question.want_ir,
    )
    return replace(ran, notes={**ran.notes, _PLAN: watched})


def _plan_of(ran: RunOutput) -> Plan:
    watched: Plan = ran.notes.get(_PLAN, Plan())
    return watched
