"""Run a script and tell whether its bug is present. The exit status suits `git bisect run`: 0 if the bug is gone, 1 if
it is present, and 125 for any other failure or error."""

from __future__ import annotations

import argparse
from dataclasses import replace

from pytest_kernrepro.cli import bug_options, options
from pytest_kernrepro.engine import bug_check
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.history.display import one_line

#: This status makes `git bisect run` skip the commit. Any other from 1 to 127 would mark it as bad.
EXIT_ERROR = 125


def configure(parser: argparse.ArgumentParser) -> None:
    bug_options.configure(parser)
    parser.add_argument("--invert", action="store_true", help="swap the statuses 0 and 1, to bisect for a fix")


def run(args: argparse.Namespace) -> int:
    matrix = options.matrix(args)
    request = bug_options.request(args, matrix)
    stack = bug_options.stack(args, matrix)
    # Python would reuse stale bytecode if git replaced a source within the same second by one of equal size.
    stack = replace(stack, env={"PYTHONDONTWRITEBYTECODE": "1", **stack.env})
    with Runner(stack, results=matrix.results, progress=options.progress("check")) as runner:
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
