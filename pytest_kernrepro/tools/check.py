"""The oracle under `check`, `bisect`, `sweep` and `reduce`: does this build show this very bug?"""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pytest_kernrepro import conditions, verdict
from pytest_kernrepro.model import Case, Entry, KernreproError, Observation, Repro, Signature
from pytest_kernrepro.signature import describe
from pytest_kernrepro.stacks.jobs import Hooks, Ran
from pytest_kernrepro.stacks.runner import Runner
from pytest_kernrepro.tools import target as targets
from pytest_kernrepro.tools.derive import derive
from pytest_kernrepro.tools.target import Target

#: `other` is another failure, and `error` a run that says nothing about the build.
Outcome = Literal["bug", "gone", "other", "error", "flaky"]

#: How many runs must agree, as for a verdict.
_RUNS: dict[Outcome, int] = {"bug": verdict.RUNS["fail"], "gone": verdict.RUNS["fixed"]}
#: Runs on each side of a search's answer. Whatever a flaky bug's rate, it fakes both sides at most once in 1,024.
SURE = 5
#: With `--runs`, the greatest chance of a missed failure at which a search still gives its answer.
_RISK = 0.01
_PLACE_KEYS = (*conditions.NAME_KEYS, "arch")
_FLAKY_REMEDY = "say with --runs how many clean runs in a row count as gone"


@dataclass(frozen=True)
class Request:
    """What the user asked to follow."""

    repro: Repro
    case: str | None = None
    signature: Signature | None = None  # in place of the header's
    runs: int | None = None  # for a flaky bug: one failure shows it, and this many clean runs count as gone


@dataclass(frozen=True)
class Finding:
    outcome: Outcome
    reason: str = ""
    runs: tuple[Ran, ...] = ()

    @property
    def seen(self) -> Observation:
        return self.runs[-1].observation


@dataclass(frozen=True)
class Oracle:
    """Judges runs against one bug."""

    target: Target
    runs: int | None = None
    flaky: bool = False  # the header says so
    compiling_shows_it: bool = True

    def __str__(self) -> str:
        return ", or ".join(map(describe, self.target.signatures))

    def about(self, repro: Repro, case: Case) -> Oracle:
        """The same bug, looked for in a variant of the script or the case."""
        return replace(self, target=replace(self.target, repro=repro, case=case))

    def glance(self, runner: Runner, hooks: Hooks | None = None) -> Finding:
        """A first look, which no answer may rest on."""
        if self.runs:
            return self.decide(runner, hooks)
        return self._finding(runner, [self._run(runner, hooks, fresh=False)])

    def decide(
        self, runner: Runner, hooks: Hooks | None = None, earlier: Sequence[Ran] = (), least: int = 1
    ) -> Finding:
        """Run until enough runs agree. As for a verdict, the confirmations are in new interpreters."""
        runs = list(earlier) or [self._run(runner, hooks, fresh=bool(self.runs))]
        found = self._finding(runner, runs)
        while len(runs) < self._needed(found.outcome, least):
            runs.append(self._run(runner, hooks, fresh=bool(self.runs) or len(runs) < _RUNS[found.outcome]))
            found = self._finding(runner, runs)
        if found.outcome == "gone" and self.flaky and not self.runs:
            return replace(found, outcome="flaky", reason=f"the bug does not fail every time: {_FLAKY_REMEDY}")
        return found

    def doubt(self, runner: Runner, hooks: Hooks | None = None) -> str:
        """Why `runs` clean runs are too few to call the bug gone, going by how often it shows on this build; or ""."""
        if not self.runs:
            return ""
        tries = max(self.runs, SURE)
        shown = sum(self.target.shown_by(self._run(runner, hooks, fresh=True).observation) for _ in range(tries))
        if (1 - shown / tries) ** self.runs <= _RISK:
            return ""
        return f"the bug showed in {shown} of {tries} runs, so {self.runs} clean ones can be luck: raise --runs"

    def _needed(self, outcome: Outcome, least: int) -> int:
        if outcome not in _RUNS or (outcome == "bug" and (self.runs or self.flaky)):
            return 1
        return self.runs or max(least, _RUNS[outcome])

    def _run(self, runner: Runner, hooks: Hooks | None, *, fresh: bool) -> Ran:
        # The entries tell the guest which lines must survive the cutting of a long log.
        repro = replace(self.target.repro, entries=tuple(map(Entry, self.target.signatures)))
        return runner.attempt(repro, self.target.case, fresh=fresh, hooks=hooks, want_ir=False)

    def _finding(self, runner: Runner, runs: Sequence[Ran]) -> Finding:
        (first, _), (last, reason) = (self._judge(runner, ran.observation) for ran in (runs[0], runs[-1]))
        if last in (first, "error") or (last == "bug" and (self.runs or self.flaky)):
            return Finding(last, reason, tuple(runs))
        story = ", then ".join(ran.observation.ending for ran in runs[-2:])
        return Finding("flaky", f"the runs disagree ({story}): {_FLAKY_REMEDY}", tuple(runs))

    def _judge(self, runner: Runner, seen: Observation) -> tuple[Outcome, str]:
        judged = runner.weigh(seen, self.target.signatures)
        if judged.verdict == "error":
            return "error", judged.reason
        if judged.verdict == "skip":
            return "error", f"the script cannot run here: {judged.reason}"
        if not seen.clean:
            return "bug" if judged.verdict == "xfail" else "other", targets.summary(seen)
        if runner.stack.mode == "compile" and not self.compiling_shows_it:
            return "error", "it compiles, but this bug shows only where kernels run"
        return "gone", ""


def declared(request: Request, runner: Runner) -> Oracle:
    """The bug that the request or the header names. It has no signature if neither does.

    Versions in `when` and `fixed` play no part, since they are what a search sets out to find.
    """
    case = targets.pick_case(request.repro, request.case, runner)
    if request.signature:
        return Oracle(Target(request.repro, case, (request.signature,)), request.runs)
    entries = [entry for entry in request.repro.entries if entry.covers(case)]
    here = [entry for entry in entries if _holds_here(entry, runner, _PLACE_KEYS)]
    return _of_entries(request, case, here or entries, runner)


def _of_entries(request: Request, case: Case, entries: Sequence[Entry], runner: Runner) -> Oracle:
    signatures = tuple(dict.fromkeys(entry.signature for entry in entries))
    any_vendor = (
        replace(entry, when={**entry.when, "vendor": ("*",)}) if "vendor" in entry.when else entry for entry in entries
    )
    in_this_mode = not entries or any(_holds_here(entry, runner, ("vendor", "mode")) for entry in any_vendor)
    flaky = any(entry.flaky for entry in entries)
    return Oracle(Target(request.repro, case, signatures), request.runs, flaky, in_this_mode)


def _holds_here(entry: Entry, runner: Runner, keys: Sequence[str]) -> bool:
    when = {key: values for key, values in entry.when.items() if key in keys}
    return conditions.applies(replace(entry, when=when), runner.build, runner.stack.name)


def derived(oracle: Oracle, runner: Runner, found: Finding, hooks: Hooks | None = None) -> tuple[Oracle, Finding]:
    """Follow the failure that was found, leaving out of its signature what a second run prints differently."""
    runs = [found.runs[-1], oracle._run(runner, hooks, fresh=True)]
    failures = [ran.observation for ran in runs if not ran.observation.clean]
    target = replace(oracle.target, signatures=(derive(*failures, exact=False),))
    oracle = replace(oracle, target=target)
    return oracle, oracle.decide(runner, hooks, runs[:1] if oracle.runs else runs)


def failing(request: Request, runner: Runner, hooks: Hooks | None = None) -> tuple[Oracle, Finding]:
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
    return oracle, found


def explain(oracle: Oracle, found: Finding) -> str:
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
