"""Words a verdict for the terminal: what was expected, what was observed, and what to do next."""

from __future__ import annotations

import os
import re
import shlex
import textwrap
from pathlib import Path

from pytest_kernrepro import vendors
from pytest_kernrepro.files.text import UNPRINTABLE, shown_path
from pytest_kernrepro.guest.common import secrets
from pytest_kernrepro.model import Build, Observation, Repro, Result, Stack
from pytest_kernrepro.rules.signature import plain

_MEANING = {
    "xfail": "it failed in the known way",
    "fixed": "the known bug is gone",
    "regressed": "a bug that was fixed is back",
    "changed": "it fails, but not in the known way",
    "fail": "it fails, and no open bug is known here",
}
_NEXT = {
    "xfail": "Nothing needs doing: a known bug fails the run only under --runxfail.",
    "fixed": "Run `kernrepro accept` to record the fix in its xfail entry. If the script was edited, first check "
    "that it still triggers the bug.",
    "regressed": "Run `kernrepro log {id}` to see the last good build, and `kernrepro report {case} {where}` to write "
    "a bug report.",
    "changed": "If this is the same bug failing in a new way, run `kernrepro accept` to add its signature. If it is "
    "another bug, run `kernrepro report {case} {where}` to write a bug report.",
    "fail": "If the stack is at fault, run `kernrepro accept` to record this as a known bug, and "
    "`kernrepro report {case} {where}` to write a bug report.",
    "flaky": "If the bug comes and goes, put `flaky = true` in its xfail entry. Otherwise check the machine with "
    "`kernrepro doctor {where}`.",
    "error": "This run says nothing about the bug. Correct the cause and run again. To check the stack, run "
    "`kernrepro doctor {where}`.",
}
_FRAMES_SHOWN = 14


def printable(text: str) -> str:
    """Return untrusted text without secrets, and with terminal control characters escaped."""
    escaped = UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], secrets.redact(plain(text), os.environ))
    return escaped.encode("utf-8", "backslashreplace").decode()


def headline(result: Result, repro: Repro, stack: Stack) -> str:
    """Return one line for pytest's short summary."""
    meaning = result.reason or _MEANING[result.verdict]
    if result.verdict == "xfail":
        meaning = result.bug_title or repro.title or meaning
    elif result.verdict == "fixed" and stack.mode == "compile":
        meaning = "it compiles now"
    return printable(f"{result.verdict}: {' '.join(meaning.split())}")


def report(result: Result, repro: Repro, stack: Stack, build: Build | None, command: str, log: Path | None) -> str:
    run = result.observation
    if run is None or (run.fault and run.ending == "did not finish" and not run.log):
        return headline(result, repro, stack)  # nothing ran, and many cases may say the same
    if stack.mode == "compile" and not command.startswith("kernrepro "):
        command += f"  # on a real {vendors.get(stack.vendor).arch_label(stack.arch)} device"
    is_test = result.bug or result.signature  # `report` finds a suite's file only by its path
    case = shlex.join([shown_path(repro.path), f"--case={result.case}"] if is_test else [repro.id])
    advice = _NEXT[result.verdict].format(id=shlex.quote(repro.id), case=case, where=f"--device={stack.name}")
    rows = {
        "bug": " ".join(filter(None, [result.bug_title or repro.title, result.bug_url or repro.url])),
        "build": f"{build.label} ({build.id})" if build else "",
        "expected": _expected(result, stack),
        "observed": _observed(result, run),
        "lines": "\n".join(result.lines),
        "kernel": run.kernel,
        "config": textwrap.fill(run.config, 100, break_long_words=False),
        "where": _frames(run.where, repro.path.name) if run.where else _script_frames(run.log, repro.path.name),
        "log": log and os.path.relpath(log),
        "IR": run.ir and os.path.relpath(run.ir),
        "rerun": command,
        "next": textwrap.fill(advice, 100, break_on_hyphens=False, break_long_words=False),
    }
    body = (f"  {name:<9} {text}".replace("\n", "\n" + " " * 12) for name, text in rows.items() if text)
    return "\n".join([headline(result, repro, stack), *map(printable, body)])


def _expected(result: Result, stack: Stack) -> str:
    success = "that it compiles" if stack.mode == "compile" else "a clean exit"
    if result.verdict == "regressed":
        return f"{success}, because this bug is recorded as fixed: {result.expected}"
    return result.expected or success


def _observed(result: Result, run: Observation) -> str:
    ending = f"a hang, stopped after {run.duration:.0f} s" if run.timed_out else run.ending
    if run.clean and result.lines:
        ending = "exit 0, with the failure in its output"
    elif run.clean and run.kernels:
        ending = f"it compiles ({run.kernels} kernel{'s' * (run.kernels != 1)})"
    return f"{ending}, in all {result.runs} runs" if result.runs > 1 and result.verdict != "flaky" else ending


def _frames(where: str, script: str) -> str:
    """Return the innermost frames, followed by the script's own frames among the rest."""
    lines = where.splitlines()
    own = [line for line in lines[_FRAMES_SHOWN:] if line.startswith((f'  File "{script}"', "    "))]
    return "\n".join([*lines[:_FRAMES_SHOWN], *(["  ...", *own[:_FRAMES_SHOWN]] if lines[_FRAMES_SHOWN:] else [])])


def _script_frames(log: str, script: str) -> str:
    """Return the script's innermost frame in the last traceback."""
    frames = re.findall(rf'^  (File "{re.escape(script)}", line \d+.*)\n {{2}}(  .*)', plain(log), re.MULTILINE)
    return "\n".join(frames[-1]) if frames else ""
