"""Decides what runs mean, given the failures that were expected."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pytest_kernrepro.model import EXIT_SKIP, Build, Case, Entry, Observation, Repro, Signature, Verdict
from pytest_kernrepro.rules import conditions, signature

#: How many runs in all must agree before a verdict is reported. Any other needs one.
RUNS: dict[Verdict, int] = {"fixed": 3, "fail": 2, "changed": 2, "regressed": 2}
_FAILED = ("xfail", "regressed", "fail", "changed")
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGHUP")
FIRST_CONFIG_ONLY = (
    "only the first of each autotuner's configurations was compiled (`configs: first`), and the open bug may lie in "
    "another: compile them all to learn whether it is fixed"
)
#: How shells, Python and its process pools say that a signal ended a child.
_CHILD_CRASH = re.compile(
    r"\b(?:Aborted|Segmentation fault|Illegal instruction|Bus error|Floating point exception|core dumped)\b"
    r"|\bSIG(?:ABRT|SEGV|ILL|BUS|FPE)\b|Fatal Python error|BrokenProcessPool"
    r"|(?i:(?:exit|return) ?(?:code|status)\W{1,3}(?:-(?:4|6|7|8|11)|13[24569])\b)"
)
#: How argparse, click and absl refuse a command line, and a script's own last words when it does.
_USAGE = re.compile(
    r"(the following arguments are required.*|one of the arguments .* is required|unrecognized arguments: .*"
    r"|error: argument .*|Missing (?:option|argument) .*|FATAL Flags parsing error.*|^(?i:usage):.*\Z)",
    re.MULTILINE,
)
_INDEXES_ARGV = re.compile(r"(.*\bargv\[\d+\].*)\n(?:[ ~^]+\n)?IndexError: list index out of range\Z")


@dataclass(frozen=True)
class ExpectedFailure:
    """Holds an `xfail` entry that applies to a case on a build."""

    index: int
    entry: Entry
    fixed: bool
    #: False on a compile stack that the entry covers only by naming no mode: the bug may lie in values.
    visible: bool = True

    @property
    def is_fixed_by_clean_run(self) -> bool:
        return self.visible and not (self.fixed or self.entry.flaky)


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    known: ExpectedFailure | None = None  # the entry that decided it; a `flaky` with one is a declared one
    reason: str = ""

    @property
    def failed(self) -> bool:
        """Return whether the build was seen to fail, which a script can also show and still exit with 0."""
        return self.verdict in _FAILED


@dataclass(frozen=True)
class Doubts:
    """Holds the reasons why a clean exit may prove less than it seems to. Each text is a sentence, or empty."""

    cannot_run: str = ""  # the script needs something that the stack only pretends to have
    no_work: str = ""  # the script's work did not run, so it is neither `pass` nor `fixed`
    no_pass: str = ""  # it ran, but failed unseen or could not have failed, so it is neither of them too
    no_fix: str = ""  # the trigger may not have been reached, or a failure that may be the bug was lost
    first_config_only: bool = False
    caveat: str = ""  # what a `pass` must say of itself


@dataclass(frozen=True)
class Policy:
    """Says how many runs settle a verdict, and which of them get a new interpreter."""

    runs: Mapping[Verdict, int] = field(default_factory=lambda: RUNS)  # that must agree; any other verdict needs one
    #: These end the matter whatever the runs before them gave, as one failure does for a flaky bug.
    decisive: tuple[Verdict, ...] = ("error",)
    #: The runs, counted from 0, that get a new interpreter. The others are forked where that is sound.
    new_interpreters: range = range(1, 3)
    least_runs: int = 1  # so many are made whatever they give


#: The policy of every verdict that is stored.
CONFIRMED = Policy()
_NO_DOUBTS = Doubts()


def single_run(*, fresh: bool = False) -> Policy:
    """Return the policy of one unconfirmed run, which is in a new interpreter if `fresh` is set."""
    return Policy(runs={}, new_interpreters=range(1 if fresh else 0))


def expected_failures(repro: Repro, case: Case, build: Build, stack_name: str) -> tuple[ExpectedFailure, ...]:
    """Return the entries that apply to the case on the build. Raise `conditions.Unprobed` rather than guess."""
    return tuple(
        ExpectedFailure(index, entry, conditions.is_fixed(entry, build, stack_name), is_visible(entry, build))
        for index, entry in enumerate(repro.entries)
        if entry.covers(case) and conditions.applies(entry, build, stack_name)
    )


def is_visible(entry: Entry, build: Build) -> bool:
    return build.mode != "compile" or "mode" in entry.when or "stack" in entry.when


def _fault(observed: Observation, machine_fault: str, signatures: Sequence[Signature]) -> str:
    """Return why this run says nothing about the build, or "". `machine_fault` is what its log shows of one."""
    if observed.fault or observed.clean or observed.exit == EXIT_SKIP:
        return observed.fault
    matched = [each for each in signatures if signature.matches(each, observed)]
    if any(each.match for each in matched):  # a bug can be an out-of-memory, if its text says so
        return ""
    if machine_fault:
        return machine_fault
    if "builtins.ImportError" in observed.exception:
        cause = observed.message.strip().partition("\n")[0][:300]
        return f"an import failed ({cause}); install it, or list it in `dependencies` to skip stacks that lack it"
    if usage := _missing_arguments(observed):
        return f"the script needs arguments ({usage}): give its case `args` in the header, under [tool.kernrepro.cases]"
    if observed.signal in _FROM_OUTSIDE and not any(each.signal for each in matched):
        return f"the case was ended from outside by {observed.signal}; look for the out-of-memory killer or a scheduler"
    return ""


def _missing_arguments(observed: Observation) -> str:
    """Return the line in which the script complains of its command line, or ""."""
    last_lines = signature.plain(observed.log[-2000:]).strip()
    if "builtins.IndexError" in observed.exception:
        found = _INDEXES_ARGV.search(last_lines)
    else:
        is_refusal = observed.exit and not observed.exception and observed.exit_calls
        found = _USAGE.search(last_lines) if is_refusal else None
    return found[1].strip()[:200] if found else ""


def judge(
    observed: Observation, expected: Sequence[ExpectedFailure], machine_fault: str = "", doubts: Doubts = _NO_DOUBTS
) -> Judgement:
    """Return the verdict on one run."""
    if why := _fault(observed, machine_fault, [known.entry.signature for known in expected]):
        return Judgement("error", reason=why)
    if observed.exit == EXIT_SKIP:
        last_words = signature.plain(observed.log).strip().rpartition("\n")[2][:300]
        return Judgement("skip", reason=last_words or f"the script exited with {EXIT_SKIP}: it cannot run here")
    matched = [known for known in expected if signature.matches(known.entry.signature, observed)]
    if _fault(observed, machine_fault, []):  # only the signatures that were strong enough to overrule it count
        matched = [known for known in matched if known.entry.signature.match] or matched
    if matched:
        best = min(matched, key=lambda known: known.fixed)
        return Judgement("regressed" if best.fixed else "xfail", best)
    still_open = [known for known in expected if not known.fixed]
    if not observed.clean:
        return Judgement("changed", still_open[0]) if still_open else Judgement("fail")
    if any(_is_printed(known.entry.signature, observed) for known in expected):
        why = "the script exited with 0, but its output shows the known failure"
        return Judgement("changed", still_open[0], why) if still_open else Judgement("fail", reason=why)
    return _judge_clean(still_open, doubts)


def _is_printed(known: Signature, observed: Observation) -> bool:
    """Return whether a clean run's output has the signature's text, and also shows its exception or a child's crash."""
    text = signature.searched_text(observed)
    if known.hang or not all(signature.found(pattern, text) for pattern in known.match):
        return False
    if known.signal:
        return bool(_CHILD_CRASH.search(text))
    from pytest_kernrepro.rules.log_lines import read

    exceptions = "\n".join(line.text for line in read(text) if line.kind == "exception")
    # A traceback names only the class, which may derive from the one that the entry names.
    if known.match and all(signature.found(pattern, exceptions) for pattern in known.match):
        return True
    if known.raises is None:
        return bool(known.match and _CHILD_CRASH.search(text))
    name = re.escape(known.raises.rpartition(".")[2])
    return bool(re.search(rf"\b{name}\b", text if known.match else exceptions))


def _judge_clean(still_open: Sequence[ExpectedFailure], doubts: Doubts) -> Judgement:
    if doubts.cannot_run:
        return Judgement("skip", reason=doubts.cannot_run)
    if why := doubts.no_pass or doubts.no_work:
        return Judgement("error", reason=why)
    if still_open and doubts.first_config_only:
        return Judgement("skip", reason=FIRST_CONFIG_ONLY)
    visible = [known for known in still_open if known.visible]
    if not visible:
        return Judgement("pass", reason=doubts.caveat)
    steady = [known for known in visible if not known.entry.flaky]
    if not steady:
        return Judgement("flaky", visible[0], "a clean run of a bug that does not fail every time")
    return Judgement("error", reason=doubts.no_fix) if doubts.no_fix else Judgement("fixed", steady[0])


def settle(
    runs: Sequence[Judgement], expected: Sequence[ExpectedFailure], policy: Policy = CONFIRMED
) -> Judgement | None:
    """Return what the runs so far come to, or None when another is needed."""
    if len(runs) < policy.least_runs:
        return None
    if decisive := [run for run in runs if run.verdict in policy.decisive]:
        return decisive[-1]
    if len({run.verdict for run in runs}) > 1:
        declared = [known for known in expected if known.entry.flaky and not known.fixed]
        story = ", then ".join("pass" if run.verdict == "flaky" else run.verdict for run in runs)
        return Judgement("flaky", declared[0] if declared else None, f"the runs disagree: {story}")
    return runs[-1] if len(runs) >= policy.runs.get(runs[-1].verdict, 1) else None
