"""The words for a verdict: expected beside observed, and what to do next."""

from __future__ import annotations

import os
import re
import shlex
import textwrap
from pathlib import Path

from pytest_kernrepro import vendors
from pytest_kernrepro.files.text import UNPRINTABLE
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
    "xfail": "Nothing: this is red only under --runxfail.",
    "fixed": "Run `kernrepro accept` to record the fix in the header. If the script was edited, check first that it "
    "still has its trigger.",
    "regressed": "`kernrepro log {id}` shows the last good build, and `kernrepro report {id} {where}` writes the post "
    "for the vendor.",
    "changed": "If this is the same bug in a new shape, `kernrepro accept` adds its signature. If it is another one, "
    "`kernrepro report {id} {where}` writes the post for the vendor.",
    "fail": "If the stack is at fault, `kernrepro accept` records the bug, and `kernrepro report {id} {where}` writes "
    "the post for the vendor.",
    "flaky": "If the bug is a race, put `flaky = true` in its xfail entry. Otherwise check the machine with "
    "`kernrepro doctor {where}`.",
    "error": "This says nothing about the bug. Put the cause right and run again; `kernrepro doctor {where}` checks "
    "the stack.",
}
_FRAMES_SHOWN = 14


def printable(text: str) -> str:
    """Somebody else's text, without secrets, and unable to drive a terminal."""
    escaped = UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], secrets.redact(plain(text), os.environ))
    return escaped.encode("utf-8", "backslashreplace").decode()


def headline(result: Result, repro: Repro, stack: Stack) -> str:
    """One line, for pytest's short summary."""
    meaning = result.reason or _MEANING[result.verdict]
    if result.verdict == "xfail":
        meaning = repro.title or meaning
    elif result.verdict == "fixed" and stack.mode == "compile":
        meaning = "it compiles now"
    return printable(f"{result.verdict}: {' '.join(meaning.split())}")


def report(
    result: Result, repro: Repro, stack: Stack, build: Build | None, command: str, log: Path | None = None
) -> str:
    seen = result.observation
    if seen is None or (seen.fault and seen.ending == "did not finish" and not seen.log):
        return headline(result, repro, stack)  # nothing ran, and many cases may say the same
    if stack.mode == "compile":
        command += f"  # on a real {vendors.get(stack.vendor).arch_label(stack.arch)} device"
    advice = _NEXT[result.verdict].format(id=shlex.quote(repro.id), where=f"--device={stack.name}")
    rows = {
        "bug": " ".join(filter(None, [repro.title, repro.url])),
        "build": f"{build.label} ({build.id})" if build else "",
        "expected": _expected(result, stack),
        "observed": _observed(result, seen),
        "lines": "\n".join(result.lines),
        "kernel": seen.kernel,
        "config": textwrap.fill(seen.config, 100, break_long_words=False),
        "where": _frames(seen.where, repro.path.name) if seen.where else _script_frames(seen.log, repro.path.name),
        "log": log and os.path.relpath(log),
        "IR": seen.ir and os.path.relpath(seen.ir),
        "rerun": command,
        "next": textwrap.fill(advice, 100, break_on_hyphens=False, break_long_words=False),
    }
    body = (f"  {name:<9} {text}".replace("\n", "\n" + " " * 12) for name, text in rows.items() if text)
    return "\n".join([headline(result, repro, stack), *map(printable, body)])


def _expected(result: Result, stack: Stack) -> str:
    success = "that it compiles" if stack.mode == "compile" else "a clean exit"
    if result.verdict == "regressed":
        return f"{success}, since the fix for {result.expected}"
    return result.expected or success


def _observed(result: Result, seen: Observation) -> str:
    ending = f"a hang, stopped after {seen.duration:.0f} s" if seen.timed_out else seen.ending
    if seen.clean and result.lines:
        ending = "exit 0, with the failure in its output"
    elif seen.clean and seen.kernels:
        ending = f"it compiles ({seen.kernels} kernel{'s' * (seen.kernels != 1)})"
    return f"{ending}, in all {result.runs} runs" if result.runs > 1 and result.verdict != "flaky" else ending


def _frames(where: str, script: str) -> str:
    """The innermost frames, and then only the script's own."""
    lines = where.splitlines()
    own = [line for line in lines[_FRAMES_SHOWN:] if line.startswith((f'  File "{script}"', "    "))]
    return "\n".join([*lines[:_FRAMES_SHOWN], *(["  ...", *own[:_FRAMES_SHOWN]] if lines[_FRAMES_SHOWN:] else [])])


def _script_frames(log: str, script: str) -> str:
    """Where the last traceback leaves the script."""
    frames = re.findall(rf'^  (File "{re.escape(script)}", line \d+.*)\n {{2}}(  .*)', plain(log), re.MULTILINE)
    return "\n".join(frames[-1]) if frames else ""
