"""The verdict table: what observations mean, given what was expected."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_kernrepro import conditions, signature
from pytest_kernrepro.model import EXIT_SKIP, Build, Case, Entry, Observation, Repro, Signature, Verdict

#: How many runs in all must agree before a verdict is reported. Any other needs one.
RUNS: dict[Verdict, int] = {"fixed": 3, "fail": 2, "changed": 2, "regressed": 2}
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGHUP")


@dataclass(frozen=True)
class Standing:
    """An `xfail` entry that applies to a case on a build."""

    index: int
    entry: Entry
    fixed: bool
    #: False on a compile stack that the entry covers only by naming no mode: the bug may lie in values.
    visible: bool = True


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    standing: Standing | None = None  # the entry that decided it; a `flaky` with one is a declared one
    reason: str = ""


def standings(repro: Repro, case: Case, build: Build, stack_name: str) -> tuple[Standing, ...]:
    """Raises `conditions.Unprobed` rather than guess."""
    return tuple(
        Standing(index, entry, conditions.is_fixed(entry, build, stack_name), _is_visible(entry, build))
        for index, entry in enumerate(repro.entries)
        if entry.covers(case) and conditions.applies(entry, build, stack_name)
    )


def _is_visible(entry: Entry, build: Build) -> bool:
    return build.mode != "compile" or "mode" in entry.when or "stack" in entry.when


def _fault(seen: Observation, machine_fault: str, signatures: Sequence[Signature]) -> str:
    """Why this run says nothing about the build, or "". `machine_fault` is what the catalogue found in its log."""
    if seen.fault or seen.clean or seen.exit == EXIT_SKIP:
        return seen.fault
    matched = [known for known in signatures if signature.matches(known, seen)]
    if any(known.match for known in matched):  # a bug can be an out-of-memory, if its text says so
        return ""
    if machine_fault:
        return machine_fault
    if "builtins.ImportError" in seen.exception:
        cause = seen.message.strip().partition("\n")[0][:300]
        return f"an import failed ({cause}); install it, or list it in `dependencies` to skip stacks that lack it"
    if seen.signal in _FROM_OUTSIDE and not any(known.signal for known in matched):
        return f"the case was ended from outside by {seen.signal}; look for the out-of-memory killer or a scheduler"
    return ""


def judge(seen: Observation, expected: Sequence[Standing], machine_fault: str = "") -> Judgement:
    """One run."""
    if why := _fault(seen, machine_fault, [standing.entry.signature for standing in expected]):
        return Judgement("error", reason=why)
    if seen.exit == EXIT_SKIP:
        last_words = signature.plain(seen.log).strip().rpartition("\n")[2][:300]
        return Judgement("skip", reason=last_words or f"the script exited with {EXIT_SKIP}: it cannot run here")
    still_open = [standing for standing in expected if not standing.fixed]
    if seen.clean:
        still_open = [standing for standing in still_open if standing.visible]
        if not still_open:
            return Judgement("pass")
        if steady := [standing for standing in still_open if not standing.entry.flaky]:
            return Judgement("fixed", steady[0])
        return Judgement("flaky", still_open[0], "a clean run of a bug that does not fail every time")
    matched = [standing for standing in expected if signature.matches(standing.entry.signature, seen)]
    if _fault(seen, machine_fault, []):  # only the signatures that were strong enough to overrule it count
        matched = [standing for standing in matched if standing.entry.signature.match] or matched
    if matched:
        best = min(matched, key=lambda standing: standing.fixed)
        return Judgement("regressed" if best.fixed else "xfail", best)
    return Judgement("changed", still_open[0]) if still_open else Judgement("fail")


def settle(runs: Sequence[Judgement], expected: Sequence[Standing]) -> Judgement | None:
    """What the runs so far come to, or None when another is needed."""
    if runs[-1].verdict == "error":
        return runs[-1]
    counts = Counter(run.verdict for run in runs)
    if len(counts) > 1:
        declared = [standing for standing in expected if standing.entry.flaky and not standing.fixed]
        story = ", then ".join("pass" if run.verdict == "flaky" else run.verdict for run in runs)
        return Judgement("flaky", declared[0] if declared else None, f"the runs disagree: {story}")
    return runs[-1] if len(runs) >= RUNS.get(runs[-1].verdict, 1) else None
