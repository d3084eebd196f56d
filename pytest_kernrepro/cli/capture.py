"""Run a command unchanged. If a Triton kernel or a JAX computation makes it fail, save that one as a standalone
reproducer, and check that it fails in the same way by itself."""

from __future__ import annotations

import argparse
import json
import resource
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytest_kernrepro.cli import options
from pytest_kernrepro.engine import lookup
from pytest_kernrepro.files.text import write_atomic
from pytest_kernrepro.model import KernreproError
from pytest_kernrepro.tools.capture import blame, recordings, summary
from pytest_kernrepro.tools.capture.session import Findings, Request, Run, Session

#: The status of a job that we stopped as a hang, which is also that of `timeout`.
EXIT_HANG = 124


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_command(parser, "python train.py --lr 3e-4")
    add = parser.add_argument
    add("--device", metavar="STACK", help="the stack to run on (default: run the command as the shell would)")
    add("--out", type=Path, default=Path("captured"), metavar="DIR", help="where to write (default: captured/)")
    add(
        "--kernel",
        action="append",
        default=[],
        metavar="GLOB",
        help="record each distinct launch of the Triton kernels with such a name, to compare other stacks with",
    )
    add(
        "--timeout",
        type=options.positive,
        metavar="SECONDS",
        help="stop the job as a hang when one compile, or a time with no launch and no output, lasts this long",
    )
    add(
        "--rerun",
        action=argparse.BooleanOptionalAction,
        help="whether the job may be run again to find a fault on the device (default: ask, or in CI no)",
    )
    options.add(parser, "configs", "matrix")


def run(args: argparse.Namespace) -> int:
    tell = options.progress("capture")
    argv = options.command(args, "capture")
    options.require_writable(args.out)
    stack = None if args.device is None else lookup.one_stack(options.matrix(args), args.device, args.configs)
    request = Request(argv, args.out, stack, args.timeout, lambda reason: _may_rerun(args.rerun, reason))
    with Session(request, tell) as session:
        first = session.run(recordings.hooks(args.kernel, session.variables, stack))
        if first.finished.is_mid_line:
            print(file=sys.stderr)
        try:
            _report(args, request, session, first, tell)
        except (KernreproError, OSError) as error:  # The status stays the job's.
            tell(str(error))
    return _end_as(first)


def _report(
    args: argparse.Namespace, request: Request, session: Session, first: Run, tell: Callable[[str], None]
) -> None:
    failed = blame.has_failed(first.finished, request.argv)
    findings = session.follow(first) if failed else Findings()
    recording = recordings.write(first.finished, args.kernel, session, request.out, tell)
    if findings.saved or findings.refused or recording.scripts:
        facts: dict[str, Any] = {"exit": _status(first), **summary.as_data(findings, request.out)}
        facts["reproducers"] += recording.as_data(request.out)
        write_atomic(request.out / "capture.json", json.dumps(facts, indent=2) + "\n")
        lines = summary.of_findings(findings, request.stack)
    elif failed:
        lines = [summary.of_nothing(first.finished, findings, failed=failed)]
        lines += summary.advice(first.finished, lookup.whole_corpus(options.matrix(args))[0])
    else:
        lines = [] if args.kernel else [summary.of_nothing(first.finished, findings, failed=failed)]
    for line in (*recording.lines(request.out), *lines, *summary.limits(first.finished, findings)):
        tell(line)


def _may_rerun(flag: bool | None, reason: str) -> bool:
    if flag is not None or not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return bool(flag)
    question = f"kernrepro capture: {reason}.\nRun the job again, at most twice and more slowly, to find out? [y/N] "
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _status(run: Run) -> int:
    """Return the job's status as a shell gives it."""
    code = run.finished.code
    return EXIT_HANG if run.finished.observation.timed_out else code if code >= 0 else 128 - code


def _end_as(run: Run) -> int:
    """Return the job's exit status, or die of the signal that it died of."""
    number = -run.finished.code
    if number > 0 and not run.finished.observation.timed_out:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    return _status(run)
