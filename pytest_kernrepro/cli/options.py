"""Defines the options that several subcommands share, and prints their JSON and progress."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_kernrepro.files.text import quoted
from pytest_kernrepro.history.display import one_line
from pytest_kernrepro.model import KernreproError

if TYPE_CHECKING:
    from pytest_kernrepro.matrix.load import Matrix

STACKS = "stack names, tags or globs, separated by commas"
_PRESENT = "(default: the accelerator that is present, else cpu)"


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text[:10]) < 10**9):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a whole number above 0")
    return int(text)


#: The last word of each name is the flag.
_OPTIONS: dict[str, dict[str, Any]] = {
    "matrix": {"type": Path, "metavar": "FILE", "help": "the file that lists stacks (default: nearest matrix.yaml)"},
    "results": {"type": Path, "metavar": "DIR", "help": "the results folder (default: results/ beside the matrix)"},
    "device": {"metavar": "STACKS", "help": f"where to run: {STACKS} {_PRESENT}"},
    "one device": {"metavar": "STACK", "help": f"the stack to run on {_PRESENT}"},
    "recorded device": {"metavar": "STACKS", "help": f"use only these stacks' results: {STACKS} (default: all)"},
    "configs": {
        "choices": ["all", "first"],
        "help": "which autotuner configurations a compile-only stack compiles (default: the stack's `configs`)",
    },
    "case": {"metavar": "NAME", "help": "the case or test to run (default: the first bug case that can run here)"},
    "timeout": {"type": positive, "metavar": "SECONDS", "help": "count a run as a hang after this long"},
    "runs": {"type": positive, "metavar": "N", "help": "for a flaky bug: count it as gone only after N clean runs"},
    "jobs": {"type": positive, "metavar": "N", "help": "runs in parallel (default: one per core or device, up to 8)"},
    "json": {"action": "store_true", "help": "print JSON instead of text"},
    "markdown": {"action": "store_true", "help": "print Markdown instead of text"},
}


def add(parser: argparse._ActionsContainer, *names: str) -> None:
    for name in names:
        parser.add_argument(f"--{name.split()[-1]}", **_OPTIONS[name])


def add_command(parser: argparse.ArgumentParser, example: str) -> None:
    parser.usage = "%(prog)s [OPTIONS] -- COMMAND..."
    parser.add_argument("argv", nargs=argparse.REMAINDER, metavar="COMMAND", help=f"what to run, such as: {example}")


def command(args: argparse.Namespace, subcommand: str) -> list[str]:
    argv: list[str] = args.argv[1:] if args.argv[:1] == ["--"] else args.argv
    if not argv:
        example = f"kernrepro {subcommand} -- python train.py"
        raise KernreproError(f"there is no command: put it after `--`, as in `{example}`")
    return argv


def require_writable(out: Path) -> None:
    """Refuse a folder that cannot be made before a command runs, which may take hours."""
    nearest = next(path for path in (out.absolute(), *out.absolute().parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise KernreproError(f"{nearest} is not a folder that can be written to: choose another with --out")


def matrix(args: argparse.Namespace) -> Matrix:
    from pytest_kernrepro.matrix.load import find_matrix  # a query with --results never needs it

    return find_matrix(args.matrix, Path.cwd())


def results(args: argparse.Namespace) -> Path:
    return Path(args.results or matrix(args).results)


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2))


def progress(command: str) -> Callable[[str], None]:
    """Return a function that prints a line on stderr, so that stdout holds only the answer."""
    return lambda text: print(f"kernrepro {command}: {one_line(text)}", file=sys.stderr, flush=True)
