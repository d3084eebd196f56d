"""The options that subcommands share."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_kernrepro.matrix.load import Matrix

_OPTIONS: dict[str, dict[str, Any]] = {
    "matrix": {"type": Path, "metavar": "FILE", "help": "the matrix (default: the nearest matrix.yaml)"},
    "results": {"type": Path, "metavar": "DIR", "help": "the results folder (default: results/ beside the matrix)"},
    "device": {
        "metavar": "STACKS",
        "help": "stack names, tags or globs, separated by commas (default: the accelerator that is present, else cpu)",
    },
    "configs": {
        "choices": ["all", "first"],
        "help": "how many of an autotuner's configurations a compile stack compiles (default: the stack's `configs`)",
    },
    "case": {"metavar": "NAME", "help": "the case to follow (default: the first bug case that can run on the stack)"},
    "json": {"action": "store_true", "help": "print JSON"},
    "markdown": {"action": "store_true", "help": "print Markdown"},
}


def add(parser: argparse._ActionsContainer, *names: str) -> None:
    for name in names:
        parser.add_argument(f"--{name}", **_OPTIONS[name])


def matrix(args: argparse.Namespace) -> Matrix:
    from pytest_kernrepro.matrix.load import find_matrix

    return find_matrix(args.matrix, Path.cwd())


def results(args: argparse.Namespace) -> Path:
    return Path(args.results or matrix(args).results)


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2))
