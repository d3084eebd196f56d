"""`kernrepro check SCRIPT`"""

from __future__ import annotations

import argparse
import sys
import traceback
from dataclasses import replace
from typing import NoReturn

from pytest_kernrepro.cli import bug_options, options
from pytest_kernrepro.engine import bug_check, lookup
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.history.display import one_line
from pytest_kernrepro.model import KernreproError, Stack

#: `git bisect run` skips the commit. It would take any other status below 128 for the bug.
EXIT_ERROR = 125


def configure(parser: argparse.ArgumentParser) -> None:
    def refuse(message: str) -> NoReturn:
        parser.exit(EXIT_ERROR, f"{parser.format_usage()}{parser.prog}: error: {message}\n")

    parser.error = refuse  # type: ignore[method-assign]
    bug_options.configure(parser)
    parser.add_argument("--invert", action="store_true", help="exit 1 when it is gone and 0 for the bug, to find a fix")


def run(args: argparse.Namespace) -> int:
    try:
        return _run(args)
    except (KernreproError, OSError):
        raise
    except Exception:  # a mistake of ours, for which Python's exit status would mean "the same bug"
        traceback.print_exc(file=sys.stderr)
        return EXIT_ERROR


def _run(args: argparse.Namespace) -> int:
    matrix = options.matrix(args)
    request = bug_options.request(args, matrix)
    stack = _without_bytecode(lookup.one_stack(matrix, args.device, args.configs))
    with Runner(stack, results=matrix.results, progress=bug_options.teller("check")) as runner:
        bug = bug_check.declared(request, runner)
        found = bug.confirm(runner)
        build = runner.build
    case = bug.case.name
    if args.json:
        where = {"repro": request.repro.id, "case": case, "stack": stack.name, "build": build.id}
        options.print_json({**where, "outcome": found.outcome, "reason": found.reason, "runs": len(found.runs)})
    else:
        print(one_line(f"{request.repro.id}::{case} on {build.label}"))
        print(one_line(bug_check.explain(bug, found)))
    if found.outcome not in ("bug", "gone"):
        return EXIT_ERROR
    return int((found.outcome == "bug") != args.invert)


def _without_bytecode(stack: Stack) -> Stack:
    """Python takes a cached module for current if git replaces its source within the second by one of equal size."""
    return replace(stack, env={"PYTHONDONTWRITEBYTECODE": "1", **stack.env})
