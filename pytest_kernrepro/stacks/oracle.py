"""The one loop that repeats a case until its verdict is settled. pytest and every command go through it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pytest_kernrepro import signature, verdict
from pytest_kernrepro.model import EXIT_SKIP, Case, Observation, Repro, Stack
from pytest_kernrepro.stacks.jobs import Hooks, Ran
from pytest_kernrepro.verdict import Judgement, Policy, Standing

if TYPE_CHECKING:
    from pytest_kernrepro.stacks.runner import Runner


@dataclass(frozen=True)
class Question:
    """A case, the failures that are expected of it, and how to run it."""

    repro: Repro
    case: Case
    expected: tuple[Standing, ...] = ()
    policy: Policy = verdict.CONFIRMED
    hooks: Hooks = field(default_factory=dict)
    want_ir: bool = False  # also from a clean run


@dataclass(frozen=True)
class Decision:
    """A settled verdict, with the runs that it rests on and the judgement of each."""

    settled: Judgement
    runs: tuple[Ran, ...]
    judgements: tuple[Judgement, ...]

    @property
    def shown(self) -> Ran:
        """The run to show to the user: the last one that failed, or else the last one."""
        pairs = zip(self.runs[::-1], self.judgements[::-1], strict=True)
        return next((ran for ran, judged in pairs if judged.failed or not ran.observation.clean), self.runs[-1])


def decide(runner: Runner, question: Question, earlier: Sequence[Ran] = ()) -> Decision:
    """Run the case until the policy is satisfied. The `earlier` runs count, and are judged again."""
    runs = list(earlier) or [_run(runner, question, ())]
    judgements = [judge(runner.stack, question, ran) for ran in runs]
    while (settled := verdict.settle(judgements, question.expected, question.policy)) is None:
        runs.append(_run(runner, question, judgements))
        judgements.append(judge(runner.stack, question, runs[-1]))
    return Decision(settled, tuple(runs), tuple(judgements))


def judge(stack: Stack, question: Question, ran: Ran) -> Judgement:
    """Judge one finished run. This runs nothing."""
    seen = ran.observation
    doubts = verdict.Doubts(first_config_only=stack.compiles_first_config_only)
    return verdict.judge(seen, question.expected, machine_fault(seen, stack.vendor), doubts)


def machine_fault(seen: Observation, vendor: str) -> str:
    """Return what the catalogue of faults says about the machine, going by a failed run's log, or ""."""
    if seen.exit in (0, EXIT_SKIP) or seen.fault:
        return ""
    from pytest_kernrepro.vendors import faults

    found = faults.classify(signature.text_of(seen), vendor)
    return f"{found.meaning} {found.remedy}" if found and found.kind == "machine" else ""


def _run(runner: Runner, question: Question, before: Sequence[Judgement]) -> Ran:
    fresh = question.policy.needs_new_interpreter(before)
    return runner.attempt(question.repro, question.case, fresh=fresh, hooks=question.hooks, want_ir=question.want_ir)
