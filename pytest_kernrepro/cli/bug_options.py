"""The options by which `check`, `bisect`, `sweep` and `reduce` are told which bug to follow."""

from __future__ import annotations

import argparse
import signal
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from pytest_kernrepro.cli import options
from pytest_kernrepro.corpus.patterns import regex_problem
from pytest_kernrepro.engine import lookup
from pytest_kernrepro.engine.bug_check import Request
from pytest_kernrepro.files.text import quoted
from pytest_kernrepro.history.display import one_line
from pytest_kernrepro.model import Signature

if TYPE_CHECKING:
    from pytest_kernrepro.matrix.load import Matrix


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", metavar="SCRIPT", help="the path of a script, or a reproducer's id")
    options.add(parser, "device", "configs", "case", "matrix", "json")
    parser.add_argument("--timeout", type=count, metavar="SECONDS", help="after how long a run is a hang")
    parser.add_argument(
        "--runs", type=count, metavar="N", help="for a flaky bug: one failure shows it, and N clean runs count as gone"
    )
    group = parser.add_argument_group("the bug's signature, in place of the header's")
    group.add_argument("--match", type=_pattern, action="append", default=[], metavar="REGEX", help="may be repeated")
    group.add_argument("--raises", metavar="EXCEPTION", help="the name of its class, or of a base")
    ending = group.add_mutually_exclusive_group()
    ending.add_argument("--signal", type=_signal, metavar="NAME", help="such as SIGABRT")
    ending.add_argument("--exit", type=count, metavar="STATUS", help="the script's exit status")
    ending.add_argument("--hang", action="store_true", help="it does not end before the timeout")


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=count, metavar="N", help="runs at once (default: one a core or device, up to 8)")


def request(args: argparse.Namespace, matrix: Matrix) -> Request:
    repro = lookup.find_repro(args.script, matrix)
    if args.case:
        lookup.named_case(repro, args.case)
    if args.timeout:
        repro = replace(repro, cases=tuple(replace(case, timeout=args.timeout) for case in repro.cases))
    signature = Signature(tuple(args.match), args.raises, args.signal, args.exit, args.hang)
    return Request(repro, args.case, None if signature == Signature() else signature, args.runs)


def teller(command: str) -> Callable[[str], None]:
    """Progress goes to stderr, so that stdout holds the answer alone."""
    return lambda text: print(f"kernrepro {command}: {one_line(text)}", file=sys.stderr, flush=True)


def count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text[:10]) < 10**9):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a whole number above 0")
    return int(text)


def _pattern(text: str) -> str:
    if why := regex_problem(text):
        raise argparse.ArgumentTypeError(f"{quoted(text)} {why}")
    return text


def _signal(text: str) -> str:
    name = f"SIG{text.upper().removeprefix('SIG')}"
    if name not in signal.Signals.__members__:
        raise argparse.ArgumentTypeError(f"{quoted(text)} is no signal: give a name such as SIGABRT")
    return signal.Signals[name].name
