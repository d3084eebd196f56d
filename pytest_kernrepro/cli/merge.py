"""Copy result files from other machines or shards into the results folder, and check that their runs are complete.
The exit status is 1 if a shard is missing or did not finish, or a source cannot be used."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_kernrepro.cli import options, query
from pytest_kernrepro.cli.table import Page
from pytest_kernrepro.history import export
from pytest_kernrepro.history.folder import History, load
from pytest_kernrepro.history.merge import copy_in
from pytest_kernrepro.history.runs import Run
from pytest_kernrepro.model import KernreproError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="*", type=Path, metavar="SOURCE", help="a results folder or file to copy in")
    parser.add_argument("--run", metavar="ID", help="the run to check (default: those copied, else the last sharded)")
    options.add(parser, "matrix", "results")
    options.add(parser.add_mutually_exclusive_group(), "json", "markdown")


def run(args: argparse.Namespace) -> int:
    folder = options.results(args)
    copied = {source: copy_in(source, folder) for source in args.sources}
    files = {file for names in copied.values() for file in names}
    history = load(folder)
    unusable = [f"{source}: it holds no result file" for source, names in copied.items() if not names]
    problems = [*history.problems, *unusable]
    query.warn(problems)
    runs = _runs_to_check(history, args.run, files if copied else None)
    complete = not any(run.gaps for run in runs) and not unusable and files <= history.run_of.keys()
    if args.json:
        options.print_json({"complete": complete, "runs": [export.run(run) for run in runs], "problems": problems})
    else:
        rows = ((run.id, len(run.shards), run.size, ", ".join(run.stacks), run.state) for run in runs)
        Page(args.markdown).table(("Run", "Files", "Results", "Stacks", "State"), rows)
    return 0 if complete else 1


def _runs_to_check(history: History, id: str | None, files: set[str] | None) -> list[Run]:
    if id is not None:
        runs = [run for run in history.runs if run.id == id]
    elif files is not None:
        ids = {history.run_of.get(file) for file in files}
        runs = [run for run in history.runs if run.id in ids]
    else:
        runs = [run for run in history.runs if run.shards[0].k_of_n][-1:] or history.runs[-1:]
    if not runs:
        wanted = "no run to check" if id is None else f"no file of run {id}"
        raise KernreproError(f"{history.folder} has {wanted}: name the folders that the run's shards wrote to")
    return runs
