"""Loads and selects recorded results for the subcommands that query them."""

from __future__ import annotations

import argparse
import functools
import gc
import sys
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

from pytest_kernrepro.cli import options
from pytest_kernrepro.cli.table import Page
from pytest_kernrepro.files.text import quoted, suggest
from pytest_kernrepro.history.display import one_line
from pytest_kernrepro.history.folder import History, load
from pytest_kernrepro.history.latest import STALE_DAYS
from pytest_kernrepro.model import KernreproError


def configure(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "matrix", "results", "recorded device")
    options.add(parser.add_mutually_exclusive_group(), "json", "markdown")


def add_stale_after(parser: argparse.ArgumentParser) -> None:
    meaning = "mark a verdict as stale when it is older than this (default: %(default)g)"
    parser.add_argument("--stale-after", type=float, default=STALE_DAYS, metavar="DAYS", help=meaning)


def history(args: argparse.Namespace, enough: Callable[[History], bool] = lambda found: False) -> History:
    """Load the selected results, and warn about files with problems. `enough` can accept a folder with no verdicts."""
    gc.set_threshold(100_000)  # Nearly all that is read stays in use, so frequent collections only cost time.
    folder = options.results(args)
    found = load(folder, stack_filter(args) if args.device else None)
    warn(found.problems)
    if not any(run.stacks for run in found.runs) and not enough(found):
        if args.device and found.runs:
            raise KernreproError(f"{folder} has no results for {args.device}: leave out --device to see every stack")
        raise KernreproError(f"{folder} has no results yet: run `kernrepro run`, or name another folder with --results")
    return found


def warn(problems: list[str]) -> None:
    for problem in problems:
        print(f"kernrepro: warning: {one_line(problem)}", file=sys.stderr)


def page(args: argparse.Namespace, found: History) -> Page:
    """Start the page to print on. Markdown repeats the warnings, because a CI summary does not show stderr."""
    printed = Page(args.markdown)
    if args.markdown:
        printed.say(*(f"Warning: {problem}" for problem in found.problems))
    return printed


def find_repros(found: History, name: str) -> set[str]:
    """Return the ids of the recorded reproducers that an id, a glob, a folder or a script's path selects."""
    known = {state.repro for state in found.states}
    if name in known:
        return {name}
    parts = Path(name.removesuffix(".py")).parts
    for start in range(len(parts)):  # a path has folders in front of the id
        tail = "/".join(parts[start:])
        if matches := {id for id in known if fnmatchcase(id, tail) or id.startswith(f"{tail}/")}:
            return matches
    if matches := {id for id in known if id.endswith(f"/{name}")}:
        return matches
    raise KernreproError(one_line(f"{found.folder} has no results for {quoted(name)}; {suggest(name, sorted(known))}"))


def stack_filter(args: argparse.Namespace) -> Callable[[str], bool]:
    """Return a test of whether --device selects a stack, even one that only another machine's matrix lists."""
    patterns = [pattern.strip().lower() for pattern in args.device.split(",")]
    stacks = options.matrix(args).stacks

    @functools.cache
    def wanted(stack: str) -> bool:
        names = (stack, *(stacks[stack].tags if stack in stacks else ()))
        return any(fnmatchcase(name.lower(), pattern) for name in names for pattern in patterns)

    return wanted
