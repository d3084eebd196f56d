"""Runs a job under the capture hook, and follows its failure to a script, running it again where that takes it."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from pytest_kernrepro import vendors
from pytest_kernrepro.engine import command
from pytest_kernrepro.engine.command import Finished, Process
from pytest_kernrepro.engine.command.processes import Record
from pytest_kernrepro.engine.jobs import Hooks
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.logs.derive import derive
from pytest_kernrepro.logs.faults import classify
from pytest_kernrepro.model import DEFAULT_TIMEOUT, Signature, Stack
from pytest_kernrepro.rules.signature import text_of
from pytest_kernrepro.tools.capture import blame, verify
from pytest_kernrepro.tools.capture.blame import Failure
from pytest_kernrepro.tools.capture.hangs import Watch
from pytest_kernrepro.tools.capture.verify import Reproducer
from pytest_kernrepro.vendors import switches

#: So many different steps are replayed. A test suite may fail in hundreds, which is a case for `kernrepro kernels`.
MOST_SUSPECTS = 8


@dataclass(frozen=True)
class Request:
    argv: Sequence[str]
    out: Path
    stack: Stack | None  # None runs the job as it is
    timeout: float | None
    may_rerun: Callable[[str], bool]  # asks the user, and takes the reason


@dataclass
class Findings:
    """Holds what came of a job's failure."""

    saved: list[tuple[Reproducer, Path]] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # why each of these steps cannot stand alone
    rerun_reason: str = ""  # why a second run would help, if the user has not allowed one
    left_out: int = 0  # suspects beyond `MOST_SUSPECTS`
    remark: str = ""  # why no step is to blame, if more is known than that none was found


@dataclass(frozen=True)
class Run:
    finished: Finished
    watch: Watch

    @property
    def hung(self) -> bool:
        """Whether we stopped the job as a hang, or a scheduler did. A job that Ctrl-C can end waits for no device."""
        is_terminated = self.watch.was_stalled and signal.SIGTERM in self.finished.signals
        return self.finished.observation.timed_out or is_terminated


class Session(contextlib.ExitStack):
    """Holds the runners and the records of one `kernrepro capture`."""

    def __init__(self, request: Request, tell: Callable[[str], None]) -> None:
        super().__init__()
        self._request, self._tell = request, tell
        self._runner = self.enter_context(Runner(request.stack, progress=tell)) if request.stack else None
        self._guessed: dict[str, Runner] = {}
        self._starts: list[Record] = []  # These stand in for a forked process, which has none.
        makers = [vendors.get(request.stack.vendor)] if request.stack else vendors.every()
        self.variables = sorted({pattern for vendor in makers for pattern in switches.launch_patterns(vendor)})

    def run(self, more: Hooks | None = None) -> Run:
        """Run the job as the user gave it, with any `more` hooks."""
        hooks: Hooks = {"capture": {"variables": self.variables, "synchronise": False, "data": "none", "kernel": ""}}
        return self._run({**hooks, **(more or Hooks())}, self._request.timeout, is_rerun=False)

    def follow(self, first: Run) -> Findings:
        """Find the steps that ended a failed job, and save a script for each way of failing."""
        findings = Findings()
        # Without synchronising, a fault of the device is raised by some innocent launch that comes later.
        suspects = [each for each in _suspects(first) if not _is_reported_late(each)]
        unreproduced = self._replay(suspects, first, findings)
        reason = "" if findings.saved or findings.refused else self._rerun_reason(first, suspects, unreproduced)
        if reason and self._request.may_rerun(reason):
            unreproduced = self._follow_synchronised(first, findings) or unreproduced
        else:
            findings.rerun_reason = reason
        for reproducer in [] if findings.saved else unreproduced[:1]:
            findings.saved.append((reproducer, verify.save(reproducer, self._request.out)))
        return findings

    def runner_for(self, process: Process | None, *, interpreted: bool = False) -> Runner:
        """Return the runner of `--device`, or else one with this process's Python and paths on this machine."""
        if self._runner:
            return self._runner
        vendor = "cpu" if interpreted else vendors.present() or "cpu"
        start: Record = next(iter([*(process.of_kind("start") if process else ()), *self._starts]), {})
        env = {name: value for name, value in start.get("env", {}).items() if value != os.environ.get(name, "")}
        stack = Stack(vendor, vendor, vendors.default_mode(vendor), python=start.get("python"), env=env)
        if repr(stack) not in self._guessed:
            self._guessed[repr(stack)] = self.enter_context(Runner(stack, progress=self._tell))
        return self._guessed[repr(stack)]

    def _run(self, hooks: Hooks, timeout: float | None, *, is_rerun: bool) -> Run:
        into = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="kernrepro-", ignore_cleanup_errors=True)))
        watch = Watch(timeout, self._tell)
        argv, runner = self._request.argv, self._runner
        finished = command.run(argv, hooks, into=into, runner=runner, stdout_to_stderr=is_rerun, hangs=watch)
        self._starts = [start for process in reversed(finished.processes) for start in process.of_kind("start")]
        return Run(finished, watch)

    def _rerun_reason(self, first: Run, suspects: Sequence[Failure], unreproduced: Sequence[Reproducer]) -> str:
        if self._request.stack and self._request.stack.mode == "compile":  # No kernel runs there.
            return ""
        ran = [each.name for each in suspects if each.is_interpreted or each.step.get("computation", {}).get("runs")]
        if set(ran) & {each.kernel for each in unreproduced}:
            return f"{ran[0]} may fail only with the job's own values"
        if first.finished.pulse and (first.hung or blame.may_have_faulted(first.finished)):
            return f"a kernel may have {'hung' if first.hung else 'faulted'} on the device, which shows only later"
        return ""

    def _follow_synchronised(self, first: Run, findings: Findings) -> list[Reproducer]:
        """Run the job again to find the guilty step and its indices, and once more if it takes all of its values."""
        unreproduced: list[Reproducer] = []
        data: Literal["indices", "all"]
        for data in ("indices", "all"):
            kernel = unreproduced[0].kernel if unreproduced else ""
            purpose = f"to save all the values of {kernel}" if kernel else "waiting for the device after each launch"
            self._tell(f"running the job again, {purpose}")
            hooks: Hooks = {
                "capture": {"variables": self.variables, "synchronise": True, "data": data, "kernel": kernel}
            }
            run = self._run(hooks, first.watch.limit if first.hung else self._request.timeout, is_rerun=True)
            failed = blame.has_failed(run.finished, self._request.argv)
            found = self._replay(_suspects(run) if failed else [], run, findings)
            if not (found or findings.saved or findings.refused):
                ending = "failed outside any launch" if failed else "did not fail"
                findings.remark = f"when it ran again with synchronised launches it {ending}"
            unreproduced = found or unreproduced
            if findings.saved or not found or run.finished.signals:
                break
        return unreproduced

    def _replay(self, suspects: Sequence[Failure], run: Run, findings: Findings) -> list[Reproducer]:
        """Save each suspect that reproduces. Return the others that are known to have failed in the job."""
        distinct = list(_distinct(suspects))
        findings.left_out = max(0, len(distinct) - MOST_SUSPECTS)
        unreproduced: list[Reproducer] = []
        known: set[tuple[str, Signature | None]] = set()
        for failure in distinct[:MOST_SUSPECTS]:
            if failure.is_wrong_call:
                findings.remark = f"the job's call of {failure.name} is at fault, as {failure.refusal}"
                continue
            runner = self.runner_for(failure.process, interpreted=failure.is_interpreted)
            if failure.refusal:
                if failure.is_seen:
                    findings.refused[failure.name] = verify.scrubber(runner)(failure.refusal)
                continue
            timeout = run.watch.limit if failure.may_hang else _if_generous(self._request.timeout)
            self._tell(f"running {failure.name} by itself" + f", for up to {timeout or 0:g} s" * bool(timeout))
            reproducer = verify.replayed(failure, runner, self._request.out, timeout)
            if reproducer.reproduced and (failure.name, reproducer.signature) not in known:
                known.add((failure.name, reproducer.signature))
                findings.saved.append((reproducer, verify.save(reproducer, self._request.out)))
            elif not reproducer.reproduced and failure.is_seen:
                unreproduced.append(reproducer)
        return unreproduced


def _if_generous(timeout: float | None) -> float | None:
    """Return the limit for a script that does not hang. A short one would make it seem to, on a slower machine."""
    return timeout if timeout and timeout > DEFAULT_TIMEOUT else None


def _suspects(run: Run) -> list[Failure]:
    """Return the job's suspects, but for those that a sick machine or a limit of the stack's mode has failed."""
    suspects = blame.suspects(run.finished, was_stalled=run.watch.was_stalled)
    if run.finished.signals:  # The user has stopped the job in the middle of a step, and wants the prompt back.
        suspects = [each for each in suspects if each.is_seen or each.may_hang]
    return [each for each in suspects if not each.process.fault and not _is_machines_fault(each)]


def _is_machines_fault(failure: Failure) -> bool:
    fault = classify(text_of(failure.observation)) if failure.observation.exception else None
    return fault is not None and fault.kind == "machine" and fault.line.strip(".")[:60] in failure.observation.message


def _is_reported_late(failure: Failure) -> bool:
    return bool(failure.observation.exception) and blame.is_late_fault(failure.observation)


def _distinct(suspects: Sequence[Failure]) -> Iterator[Failure]:
    """Yield one of the steps that are equal, or that have one name and raised alike but for paths and addresses."""
    seen = set()
    for failure in suspects:
        raised = replace(failure.observation, log="")
        key = (failure.name, derive(raised)) if raised.exception else json.dumps(failure.step, sort_keys=True)
        if key not in seen:
            seen.add(key)
            yield failure
