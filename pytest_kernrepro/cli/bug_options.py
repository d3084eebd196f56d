"""Defines the options that tell `check`, `bisect`, `sweep` and `reduce` which bug to look for."""

from __future__ import annotations

import argparse
import signal
from dataclasses import replace

from pytest_kernrepro.cli import options
from pytest_kernrepro.corpus.regex_check import regex_problem
from pytest_kernrepro.engine import lookup
from pytest_kernrepro.engine.bug_check import Request
from pytest_kernrepro.files.text import quoted
from pytest_kernrepro.matrix.load import Matrix
from pytest_kernrepro.model import Signature, Stack


def configure(parser: argparse.ArgumentParser, device: str = "one device") -> None:
    parser.add_argument("script", metavar="SCRIPT", help="the path of a script, or a reproducer's id")
    options.add(parser, device, "configs", "case", "matrix", "json", "timeout", "runs")
    group = parser.add_argument_group("how to recognise the bug (default: by the signature in the script's header)")
    output = "the script's output matches this regular expression; may be repeated"
    group.add_argument("--match", type=_pattern, action="append", default=[], metavar="REGEX", help=output)
    group.add_argument("--raises", metavar="EXCEPTION", help="the script raises this exception, or a subclass")
    ending = group.add_mutually_exclusive_group()
    ending.add_argument("--signal", type=_signal, metavar="NAME", help="this signal, such as SIGABRT, kills the script")
    ending.add_argument("--exit", type=options.positive, metavar="STATUS", help="the script exits with this status")
    ending.add_argument("--hang", action="store_true", help="the script does not end before the timeout")


def request(args: argparse.Namespace, matrix: Matrix) -> Request:
    repro = lookup.find_repro(args.script, matrix, args.case)
    if args.case:
        lookup.named_case(repro, args.case)
    if args.timeout:
        repro = replace(repro, cases=tuple(replace(case, timeout=args.timeout) for case in repro.cases))
    signature = Signature(tuple(args.match), args.raises, args.signal, args.exit, args.hang)
    return Request(repro, args.case, None if signature == Signature() else signature, args.runs)


def stack(args: argparse.Namespace, matrix: Matrix) -> Stack:
    return lookup.one_stack(matrix, args.device, args.configs)


def _pattern(text: str) -> str:
    if why := regex_problem(text):
        raise argparse.ArgumentTypeError(f"{quoted(text)} {why}")
    return text


def _signal(text: str) -> str:
    name = f"SIG{text.upper().removeprefix('SIG')}"
    if name not in signal.Signals.__members__:
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a signal: give a name such as SIGABRT")
    return signal.Signals[name].name
