"""Search for a workaround: rerun a failing script with other Triton launch options or environment variables, and name
the smallest change that avoids the bug. The exit status is 0 if a workaround was found, and 1 if none was."""

from __future__ import annotations

import argparse
import ast
import math
import re
from typing import Any

from pytest_kernrepro.cli import bug_options, options
from pytest_kernrepro.cli.table import Page
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.files.text import quoted
from pytest_kernrepro.guest.common import secrets
from pytest_kernrepro.model import KernreproError
from pytest_kernrepro.tools.narrow.sweep import Axis, Sweep, Trial, axis, in_words, sweep

_MEANINGS = {
    "correct": "correct: the script's value check passed",
    "compiles": "compiles: no kernel ran, so check the values on a device",
    "runs": "runs, but no value check was seen, so it is not known to be a workaround",
}


def configure(parser: argparse.ArgumentParser) -> None:
    form: dict[str, Any] = {"action": "append", "dest": "axes", "default": [], "metavar": "NAME=A,B"}
    parser.add_argument("--set", type=_launch_axis, help="values to try for a launch option or kernel argument", **form)
    parser.add_argument("--env", type=_env_axis, help="values to try for an environment variable", **form)
    options.add(parser, "jobs")
    bug_options.configure(parser)


def run(args: argparse.Namespace) -> int:
    matrix = options.matrix(args)
    request = bug_options.request(args, matrix)
    tell = options.progress("sweep")
    with Runner(bug_options.stack(args, matrix), progress=tell) as runner:
        found = sweep(request, runner, _merged(args.axes), args.jobs, tell)
        build = runner.build
    case = found.bug.case.name
    if args.json:
        where = {"repro": request.repro.id, "case": case, "stack": runner.stack.name, "build": build.id}
        trials = {"smallest": found.smallest and _as_json(found.smallest), "trials": list(map(_as_json, found.trials))}
        options.print_json({**where, **trials, "unreached": found.unreached})
    else:
        _print(found, f"{request.repro.id}::{case} on {build.label}")
    return 0 if found.smallest and found.smallest.outcome != "runs" else 1


def _print(found: Sweep, heading: str) -> None:
    page = Page()
    page.heading(heading)
    page.say(f"bug: {found.bug}")
    in_grid = []
    if len(found.grid) == 2:
        down, across = found.grid
        cells = [[found.at(row, column) for column in across] for row in down]
        words = ([f"{trial.outcome}{'' if trial.change else ' (as written)'}" for trial in row] for row in cells)
        page.table(["", *map(str, across)], [[str(row), *each] for row, each in zip(down, words, strict=True)])
        in_grid = [trial.change for row in cells for trial in row if not trial.reason or trial.outcome == "bug"]
    rest = [trial for trial in found.trials[1:] if trial.change not in in_grid]
    rows = [(in_words(trial.change), trial.outcome, "" if trial.outcome == "bug" else trial.reason) for trial in rest]
    page.table(("change", "outcome", "reason"), rows)
    if found.unreached:
        page.say(f"not tried, since no Triton launch up to the failure takes them: {', '.join(found.unreached)}")
    if found.smallest:
        page.say(f"smallest change: {in_words(found.smallest.change)} ({_MEANINGS[found.smallest.outcome]})")
    else:
        outcome = "no change avoids the bug" if found.trials[1:] else "nothing was tried"
        page.say(f"{outcome}: give other values to try with --set or --env")


def _as_json(trial: Trial) -> dict[str, Any]:
    return {
        "set": {each.name: each.value for each in trial.change if not each.in_env},
        "env": {each.name: each.value for each in trial.change if each.in_env},
        "outcome": trial.outcome,
        "reason": trial.reason,
        "runs": len(trial.runs),
    }


def _merged(axes: list[Axis]) -> list[Axis]:
    """Join the values of a name that is given twice, and refuse a variable that looks like a secret."""
    merged: dict[tuple[str, bool], Axis] = {}
    for each in axes:
        key = each[0].name, each[0].in_env
        merged[key] = tuple(dict.fromkeys((*merged.get(key, ()), *each)))
        if each[0].in_env and secrets.is_secret(each[0].name):
            raise KernreproError(f"--env would print the values of {each[0].name}, which looks like a secret")
    return list(merged.values())


def _launch_axis(text: str) -> Axis:
    name, values = _split(text)
    if name in ("grid", "warmup"):
        raise argparse.ArgumentTypeError(f"{name} is neither a launch option nor a kernel's argument")
    return axis(name, [_literal(value.strip()) for value in values])


def _env_axis(text: str) -> Axis:
    return axis(*_split(text), in_env=True)


def _split(text: str) -> tuple[str, list[str]]:
    name, equals, values = text.partition("=")
    if not (equals and name.isidentifier()):
        raise argparse.ArgumentTypeError(f"write NAME=A,B instead of {quoted(text)}")
    return name, [value.replace("\\,", ",") for value in re.split(r"(?<!\\),", values)]


def _literal(text: str) -> Any:
    """Parse a Python number, string, truth value or None. Anything else stays text."""
    try:
        value = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return text
    is_plain = value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else text
