"""Repeats a case until its verdict is settled. pytest and every command use this one loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pytest_kernrepro import corpus
from pytest_kernrepro.engine.jobs import Hooks, ProbedStack, RunOutput
from pytest_kernrepro.engine.pool import in_main_thread
from pytest_kernrepro.engine.reach import past
from pytest_kernrepro.engine.reach.doubts import doubts
from pytest_kernrepro.engine.reach.places import Place
from pytest_kernrepro.engine.reach.plan import Plan, plan
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.engine.sharing import Turn
from pytest_kernrepro.engine.testfiles import OneTest
from pytest_kernrepro.model import EXIT_SKIP, Case, Observation, Repro, Signature, Stack
from pytest_kernrepro.rules import signature, verdict
from pytest_kernrepro.rules.verdict import ExpectedFailure, Judgement, Policy


@dataclass(frozen=True)
class Question:
    """Names a case, the failures that are expected of it, and how to run it."""

    repro: Repro
    case: Case
    expected: tuple[ExpectedFailure, ...] = ()
    policy: Policy = verdict.CONFIRMED
    hooks: Hooks = field(default_factory=Hooks)
    probed: ProbedStack | None = None  # for every run; None: the runner's, which a new connection probes again
    want_ir: bool = False  # also from a clean run
    place: Place | None = None  # where the case failed before; None: ask the results folder
    turn: Turn | None = None  # puts a test's runs in the process that it shares with others
    in_suite: bool = False  # a test's first run alone may be forked from a process that has imported its file

    @property
    def signatures(self) -> tuple[Signature, ...]:
        return tuple(known.entry.signature for known in self.expected)

    @property
    def may_be_fixed(self) -> bool:
        return any(known.is_fixed_by_clean_run for known in self.expected)


@dataclass(frozen=True)
class Run(RunOutput):
    """Adds to a run's output what the run was watched for."""

    plan: Plan = field(default_factory=Plan)


@dataclass(frozen=True)
class Decision:
    """Holds a settled verdict, the runs that it rests on, and the judgement of each."""

    settled: Judgement
    runs: tuple[Run, ...]
    judgements: tuple[Judgement, ...]

    @property
    def shown(self) -> Run:
        """Return the run to show to the user: the last one that failed, or else the last one."""
        pairs = zip(self.runs[::-1], self.judgements[::-1], strict=True)
        return next((run for run, judged in pairs if judged.failed or not run.observation.clean), self.runs[-1])


def decide(runner: Runner, question: Question, earlier: Sequence[Run] = ()) -> Decision:
    """Run the case until the policy is satisfied. The `earlier` runs count, and are judged again."""
    runs = list(earlier) or [_run(runner, question, ())]
    if question.may_be_fixed and question.place is None and runs[0].observation.clean and runner.results:
        where = runner.stack.name, (question.probed or runner.probed).build
        place = past.recorded(runner.results, question.repro, question.case, *where, question.signatures)
        question = replace(question, place=place)
    judgements = [_judge(runner.stack, question, run) for run in runs]
    while True:
        settled = verdict.settle(judgements, question.expected, question.policy)
        if settled and not _needs_watched_run(settled, question, runs):
            return Decision(settled, tuple(runs), tuple(judgements))
        runs.append(_run(runner, question, runs))
        judgements.append(_judge(runner.stack, question, runs[-1]))


def _needs_watched_run(settled: Judgement, question: Question, runs: Sequence[Run]) -> bool:
    """Return whether a confirmed `fixed` would rest only on runs that were not watched for the place of the failure."""
    is_confirmed_fix = settled.verdict == "fixed" and "fixed" in question.policy.runs
    return is_confirmed_fix and not any(run.plan.is_thorough and run.plan.place == question.place for run in runs)


@in_main_thread
def _judge(stack: Stack, question: Question, run: Run) -> Judgement:
    found = replace(doubts(run.plan, run, question.signatures), first_config_only=stack.compiles_first_config_only)
    if question.place and question.place.calls and run.plan.place != question.place:
        found = replace(found, no_work="")  # a later run shows whether it passes that place, which is better evidence
    return verdict.judge(run.observation, question.expected, _machine_fault(run.observation, stack), found)


def _machine_fault(observed: Observation, stack: Stack) -> str:
    """Return what a failed run's log shows of a fault of the machine or a limit of the mode, or ""."""
    if observed.exit in (0, EXIT_SKIP) or observed.fault:
        return ""
    from pytest_kernrepro.logs import faults

    fault = faults.classify(signature.text_of(observed), stack.vendor, mode=stack.mode)
    return f"{fault.meaning} {fault.remedy}" if fault and fault.kind in ("machine", "limit") else ""


def _run(runner: Runner, question: Question, before: Sequence[Run]) -> Run:
    watched = _plan(runner.stack, question, before)
    output = runner.attempt(
        question.repro,
        question.case,
        fresh=len(before) in question.policy.new_interpreters,
        hooks={**question.hooks, **watched.hooks()},
        probed=question.probed,
        want_ir=question.want_ir,
        turn=question.turn,
        from_checkpoint=question.in_suite and not before,  # Later runs must not start from the same random seeds.
    )
    return Run(**vars(output), plan=watched)


@in_main_thread
def _plan(stack: Stack, question: Question, before: Sequence[Run]) -> Plan:
    """Plan the next run. Only a run that follows a clean one, or that may be the only one, is watched thoroughly."""
    may_be_fixed = question.may_be_fixed and any(run.observation.clean for run in before)
    is_thorough = may_be_fixed or any(known.fixed or known.entry.flaky for known in question.expected)
    is_test = isinstance(question.case, OneTest)
    try:
        return plan(
            question.repro,
            question.case,
            {question.repro.path.name: question.repro.source} if is_test else corpus.files_of(question.repro),
            signatures=question.signatures if is_thorough else (),
            may_be_fixed=may_be_fixed,
            place=question.place if may_be_fixed else None,
            card_is_made_up=stack.mode == "interpret",
            is_test=is_test,
        )
    except RecursionError:  # an expression that is nested hundreds of levels deep
        return Plan(is_thorough=is_thorough, place=question.place)
