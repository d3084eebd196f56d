"""Decides, from a job's records and its log, which steps may have ended it. A failure that it outlived is not one."""

from __future__ import annotations

import re
import signal
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_kernrepro.engine.command import Finished, Process
from pytest_kernrepro.engine.command.processes import Record
from pytest_kernrepro.guest.command.keeper import is_assignment
from pytest_kernrepro.logs.faults import classify
from pytest_kernrepro.model import Observation
from pytest_kernrepro.rules.signature import plain, text_of

#: The catalogue's faults that a device reports after the launch that caused them has returned.
LATE_FAULTS = ("memory-fault", "device-assert", "launch-failure", "aicore-exception", "torch-npu-footer", "SYNC_FAILED")
_CRASHES = ("SIGABRT", "SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGTRAP")
#: How a shell, torchrun and multiprocessing tell of a child's crash.
_CHILD_CRASH = re.compile(rf"\b(?:{'|'.join(_CRASHES)}|Aborted|Segmentation fault|Bus error|Illegal instruction)\b")
#: The characters that a job may print between a failure's message and its own exit.
_LAST_WORDS = 300


@dataclass(frozen=True)
class Failure:
    """Holds a step, as `guest/hooks/capture` describes it, and what is known of how it failed.

    The observation has no ending if the step's process vanished and we were not told why.
    """

    step: Mapping[str, Any]
    observation: Observation
    process: Process
    may_hang: bool = False  # the job stood still before it was ended

    @property
    def name(self) -> str:
        return str(self.step["name"])

    @property
    def refusal(self) -> str:
        """Return why the step cannot stand alone, or ""."""
        makes_pointers = any("pointer_type" in each for each in self.step.get("launch", {}).get("definitions", ()))
        if makes_pointers and (self.is_interpreted or is_late_fault(self.observation)):
            return "it takes addresses from its data, which would make any other process fault"
        return str(self.step.get("refusal", ""))

    @property
    def is_wrong_call(self) -> bool:
        """Whether it raised because of a mistake in the job's call, such as a missing argument."""
        return self.step.get("call_raises") == self.observation.ending

    @property
    def is_interpreted(self) -> bool:
        return bool(self.step.get("launch", {}).get("interpreted"))

    @property
    def is_seen(self) -> bool:
        """Whether the step is known to have failed. Otherwise its process may just have been killed meanwhile."""
        observed = self.observation
        return bool(observed.exception or observed.timed_out or observed.signal or _CHILD_CRASH.search(observed.log))


def has_failed(finished: Finished, argv: Sequence[str]) -> bool:
    """Return whether the job failed. A shell may lose its Python's status, as in a pipe into `tee`."""
    program = next((word for word in argv if word != "env" and not is_assignment(word)), "")
    if finished.code or not program.endswith("sh"):
        return bool(finished.code)
    ended = [process for process in finished.processes if process.of_kind("exit")]
    last = max(ended, key=lambda process: process.of_kind("exit")[-1]["time"], default=None)
    return bool(last and last.of_kind("uncaught")) or any(process.unfinished for process in finished.processes[-1:])


def suspects(finished: Finished, *, was_stalled: bool) -> list[Failure]:
    """Return the failures that ended a process, and then the steps in which one died or hung."""
    job = replace(finished.observation, log=plain(finished.observation.log))
    uncaught = "\n".join(map(_uncaught_text, finished.processes))
    raised = [failure for process in finished.processes for failure in _fatal(process, uncaught, job.log)]
    ending = Observation(log=job.log, timed_out=job.timed_out, signal=crash_of(finished))
    may_hang = job.timed_out or (was_stalled and not ending.signal)
    cut_short = (process for process in finished.processes if process.unfinished)
    return raised + [Failure(process.unfinished[-1], ending, process, may_hang) for process in cut_short]


def crash_of(finished: Finished) -> str | None:
    """Return the signal of a crash that ended the job, also where a shell made an exit status of it."""
    number = -finished.code if finished.code < 0 else finished.code - 128
    return next((name for name in _CRASHES if getattr(signal, name) == number), None)


def is_late_fault(observed: Observation) -> bool:
    """Return whether this is a fault of the kind that a device reports in some later call."""
    fault = classify(text_of(observed))
    return fault is not None and fault.name in LATE_FAULTS


def may_have_faulted(finished: Finished) -> bool:
    """Return whether the job ended as it would after a kernel that had been launched earlier went astray."""
    observed = finished.observation
    return bool(crash_of(finished) or _CHILD_CRASH.search(observed.log)) or is_late_fault(observed)


def outlived(finished: Finished) -> list[str]:
    """Return the names of the steps that raised, after which their process began no other."""
    return sorted(
        {raised["step"]["name"] for each in finished.processes for raised, went_on in _raised(each) if not went_on}
    )


def _raised(process: Process) -> Iterator[tuple[Record, bool]]:
    """Yield each exception that a step raised, with whether the process began another step afterwards."""
    events = [record for record in process.records if record["kind"] in ("raised", "went on")]
    first = {event["number"]: event for event in events if "step" in event}
    for index, event in enumerate(events):
        if event.get("number") in first:
            yield {**first[event["number"]], **event}, index + 1 < len(events)


def _fatal(process: Process, uncaught_anywhere: str, log: str) -> list[Failure]:
    """Return the exception that ended the process or its work, or those that failed its tests."""
    own, every = _uncaught_text(process), list(_raised(process))
    fatal = [raised for raised, _ in every if raised["in_test"] and _is_printed(raised, log)]
    # JAX hands the error of a run on to whatever uses its results, where the job meets it in other words.
    of_runs = [raised for raised, _ in every if raised["step"].get("computation", {}).get("runs")]
    fatal += [raised for raised in of_runs[:1] if f"{raised['exception'][0]}: " in own]
    for raised, went_on in reversed(every):
        words = _words(raised)
        is_uncaught = words in (own or uncaught_anywhere)  # A worker may pass its exception on to another process.
        has_ended_a_worker = raised["in_worker"] and _is_printed(raised, log)
        is_last_words = not own and words in log[-len(raised["message"]) - _LAST_WORDS :]
        if is_uncaught or (not went_on and (has_ended_a_worker or is_last_words)):
            fatal.append(raised)
            break
    return [Failure(raised["step"], _observation(raised, log), process) for raised in fatal]


def _observation(raised: Record, log: str) -> Observation:
    return Observation(exit=1, exception=tuple(raised["exception"]), message=raised["message"], log=log)


def _uncaught_text(process: Process) -> str:
    chains = (record["chain"] for record in process.of_kind("uncaught"))
    return "\n".join(f"{each['exception'][0]}: {plain(each['message'])}" for chain in chains for each in chain)


def _words(raised: Record) -> str:
    """Return the text by which to know an exception again in another's message, or in the log."""
    lines = (line.strip() for line in plain(raised["message"]).split("\n"))
    return max(lines, key=len) or _class_name(raised)


def _class_name(raised: Record) -> str:
    return str(raised["exception"][0]).rpartition(".")[2]


def _is_printed(raised: Record, log: str) -> bool:
    """Return whether the log shows the exception as the end of a traceback does."""
    first_line = plain(raised["message"]).partition("\n")[0].strip()
    return f"{_class_name(raised)}{': ' * bool(first_line)}{first_line}" in log and _words(raised) in log
