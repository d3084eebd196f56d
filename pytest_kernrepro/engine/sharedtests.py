"""Settles the verdict of a test that runs in a shared process first, and alone if it is red there."""

from __future__ import annotations

import re
from dataclasses import replace

from pytest_kernrepro.engine import oracle
from pytest_kernrepro.engine.oracle import Decision, Question
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.engine.sharing import Turn
from pytest_kernrepro.engine.testverdicts import own_xfail_reason
from pytest_kernrepro.model import KernreproError, Observation
from pytest_kernrepro.rules import verdict

#: For a test whose failure in the shared process did not come again alone.
_ALONE = verdict.Policy(runs={**verdict.RUNS, "pass": 3}, new_interpreters=range(1, 2))
PASSES_ALONE = "it passed alone 3 times, but not in the process that it shared with other tests"


def decide(runner: Runner, question: Question, turn: Turn) -> Decision:
    if question.expected:  # the evidence for a known failure and its fix comes from a process of the test's own
        if any("memory" in pattern.lower() for known in question.signatures for pattern in known.match):
            runner.sharing.stop()
        return _alone(runner, question)
    shared = oracle.decide(runner, replace(question, turn=turn, policy=verdict.single_run()))
    run, failed, was_first = shared.runs[0], shared.settled.failed, runner.sharing.tests == 1
    if run.notes.get("only_alone"):
        return _alone(runner, question)
    is_expected = not run.observation.fault and own_xfail_reason(run.observation) is not None
    if shared.settled.verdict in ("pass", "skip") or is_expected or not run.notes:  # with no notes, nothing ran
        return shared
    # One new interpreter shows that a failure is not the fork's doing, however many tests fail like that.
    look = _look(run.observation)
    once = verdict.single_run(fresh=failed and look not in runner.sharing.confirmed)
    lone = _alone(runner, replace(question, policy=once))
    if lone.settled.verdict == shared.settled.verdict and _look(lone.runs[0].observation) == look:
        runner.sharing.confirmed.add(look)
        return oracle.decide(runner, question, [run, *lone.runs])
    runner.sharing.stop()  # an earlier test has spoiled it
    if was_first and failed:
        return oracle.decide(runner, question, [run, *lone.runs])
    decision = oracle.decide(runner, replace(question, policy=_ALONE), lone.runs)
    if decision.settled.verdict != "pass":
        return decision
    note = f"{PASSES_ALONE} ({_summary(run.observation)})"
    return replace(decision, settled=replace(decision.settled, reason=note))


def _alone(runner: Runner, question: Question) -> Decision:
    """Decide in processes of the test's own. If the card fails them, take the shared process off it and try again."""
    question = replace(question, in_suite=True)
    shares_card = runner.sharing.lives and bool((question.probed or runner.probed).cards)
    decision = oracle.decide(runner, question)
    observed = decision.shown.observation
    if shares_card and decision.settled.verdict == "error" and not (observed.fault or observed.clean):
        runner.sharing.stop()
        return oracle.decide(runner, question)
    return decision


def _summary(observed: Observation) -> str:
    words = (observed.fault or observed.message).strip().partition("\n")[0][:200]
    return f"{observed.ending}: {words}" if words else observed.ending


def _look(observed: Observation) -> str:
    """Return a text that is the same for failures that differ only in numbers."""
    return re.sub(r"0x\w+|[-+]?\d[\d.e+-]*", "0", f"{observed.kernel} {_summary(observed)}")[:120]


def failure_at_end(runner: Runner) -> tuple[Observation, str] | None:
    """Let the shared process end. Return how it failed to end well, with a reason for the last test's result."""
    count = runner.sharing.tests
    try:
        ending = runner.sharing.finish()
    except KernreproError:
        return None  # the stack has gone, after every test had its outcome
    if ending is None or ending.clean:
        return None
    return ending, (
        f"this test is not at fault, but the process that it shared ({count} tests in all) failed as it ended "
        f"({_summary(ending)}): to find the test that is, run them with --kernrepro-isolation=process"
    )
