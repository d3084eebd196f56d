"""Says what the guest's notes on a clean run leave in doubt."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_kernrepro.engine.jobs import RunOutput
from pytest_kernrepro.engine.reach import handlers
from pytest_kernrepro.engine.reach.outline import Site
from pytest_kernrepro.engine.reach.plan import NOTHING_RUNS, Plan
from pytest_kernrepro.guest import wire
from pytest_kernrepro.model import Observation, Signature, from_plain
from pytest_kernrepro.rules import signature
from pytest_kernrepro.rules.verdict import Doubts

_CRASHES = ("SIGABRT", "SIGSEGV", "SIGILL", "SIGBUS", "SIGFPE", "SIGTRAP")
#: For each way in which a failure gets lost: what happened, and what to do.
_WAYS = {
    "caught": "the script caught {what} at {file}:{line} and exited with 0: let it go uncaught",
    "thread": "{what} ended a thread, and the script exited with 0: raise it in the main thread",
    "future": "a future ended with {what}, and the script exited with 0: ask for its result",
    "exit": "an exit handler or a destructor ended with {what}, which Python ignores: do that work in the script",
    "child": "a child process ended with {what}, and the script exited with 0: fail when the child does",
    "python child": "a child process ended with {what}, and the script exited with 0: fail when the child does",
    "unfinished": "a thread or a child process was still at work when the script exited: wait for it",
    "status": "the script failed with {what}, but its exit status came out as 0: look for `os._exit` or for 256",
}
_MADE_UP_CARD = (
    "the script only branches on a card's properties, and this stack makes those up: run it on a device, or on a "
    "compile stack"
)
_ASSERTS_OFF = "the script's `assert` statements were switched off: remove PYTHONOPTIMIZE from the case's `env`"


def doubts(plan: Plan, run: RunOutput, signatures: Sequence[Signature]) -> Doubts:
    """Return the reasons why this run, if it was clean, is no `pass` or no `fixed`."""
    if not run.observation.clean:
        return Doubts()
    missed = dict.fromkeys(("work", "trigger", "place", "skip", "failure"), "")
    for index, goal in enumerate(plan.goals):
        is_reached = index in run.notes.get("reached", ())
        if is_reached == (goal.kind in ("skip", "failure")) and (is_reached or not run.notes.get("tracing_stopped")):
            missed[goal.kind] = missed[goal.kind] or goal.doubt
    lost = list(_lost_failures(plan, run, signatures))
    certain = next((sentence for sentence, is_known in lost if is_known), missed["failure"])
    asserts_off = _ASSERTS_OFF if run.notes.get("asserts_off") and plan.has_asserts else ""
    no_fix = [*(sentence for sentence, _ in lost), run.notes.get("guess", ""), missed["place"], missed["trigger"]]
    no_fix += [missed["skip"], plan.idle_check, run.notes.get("unlike_card", "")]
    if plan.kernel and not run.notes.get("kernel_launched"):
        no_fix.append(
            f"the run did not launch {plan.kernel}, in which this case failed before, so the bug may still be there: "
            "see what makes it go another way on this build"
        )
    return Doubts(
        cannot_run=_MADE_UP_CARD if plan.only_asks_about_card else "",
        no_work=NOTHING_RUNS if plan.only_defines else missed["work"],
        no_pass=asserts_off or certain,
        no_fix=next(filter(None, no_fix), ""),
        caveat=run.notes.get("unlike_card", ""),
    )


def _lost_failures(plan: Plan, run: RunOutput, signatures: Sequence[Signature]) -> Iterator[tuple[str, bool]]:
    """Yield a sentence for each failure that counts, and whether it also rules out `pass`."""
    observed = run.observation
    found = list(run.notes.get("lost", {}).values())
    if observed.exception:
        found.append({"how": "status", "exception": list(observed.exception), "message": observed.message})
    if "Fatal Python error" in observed.where:
        found.append({"how": "python child", "signal": "a fatal signal"})
    for facts in found:
        failure = from_plain(Observation, facts)
        how = facts["how"]
        is_known = any(_has_signature(known, failure) for known in signatures)
        if is_known or _rules_out_fix(how, failure, facts, plan, signatures):
            first_line = failure.message.strip().partition("\n")[0][:200]
            what = f"{failure.ending} ({first_line})" if first_line else failure.ending
            way = _WAYS["unfinished" if failure.timed_out else how]
            is_uncaught = how in ("status", "thread", "exit") and not failure.timed_out
            yield way.format(what=what, file=facts.get("file"), line=facts.get("line")), is_known or is_uncaught


def _has_signature(known: Signature, failure: Observation) -> bool:
    """Return whether a lost failure has the signature. A child's output may be unknown, so its ending is enough."""
    if failure.exception and failure.exit is None:
        return signature.matches(known, replace(failure, exit=1, log=f"{failure.ending}: {failure.message}"))
    return bool(known.signal or known.hang) and signature.matches(replace(known, match=()), failure)


def _rules_out_fix(
    how: str, failure: Observation, facts: wire.LostFailure, plan: Plan, signatures: Sequence[Signature]
) -> bool:
    """Return whether a failure without a known signature still keeps the run from showing a fix."""
    if how == "caught":
        is_own_check = failure.exit is not None or (facts["is_own"] and "builtins.AssertionError" in failure.exception)
        return is_own_check or handlers.overlaps(Site(facts["file"], facts["line"], facts["line"]), plan.must_not_raise)
    if how not in ("child", "python child") or failure.exception:
        return True
    if failure.signal in ("SIGKILL", "SIGTERM"):  # a script ends its own helpers so, and also a child that hangs
        return any(known.hang for known in signatures)
    if failure.signal:
        return failure.signal in (*_CRASHES, "a fatal signal")
    # Where the bug is a crash, a child's orderly refusal may be the cure.
    is_crash = not failure.timed_out and all(known.signal for known in signatures)
    return not is_crash and (
        how == "python child" or any(known.exit == failure.exit is not None for known in signatures)
    )
