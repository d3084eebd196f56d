"""Show each stack's current build, and the latest recorded verdict of each case on each stack."""

from __future__ import annotations

import argparse
import time
from collections import Counter
from typing import get_args

from pytest_kernrepro.cli import options, query
from pytest_kernrepro.cli.table import Page
from pytest_kernrepro.history import export, latest
from pytest_kernrepro.history.display import count, duration, one_line, shown_verdict, with_configs
from pytest_kernrepro.history.export import Plain
from pytest_kernrepro.history.records import DAY, kernel_in_words
from pytest_kernrepro.history.runs import CLOCK_TOLERANCE
from pytest_kernrepro.model import Verdict


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repros", nargs="*", metavar="REPRO", help="ids, globs, scripts or folders (default: all)")
    query.configure(parser)
    query.add_stale_after(parser)


def run(args: argparse.Namespace) -> int:
    history = query.history(args)
    wanted = {id for name in args.repros for id in query.find_repros(history, name)}
    cells = [cell for cell in latest.cells(history) if not wanted or cell.ref.state.repro in wanted]
    now = time.time()
    status = export.status(history, cells, now, now - args.stale_after * DAY)
    if args.json:
        options.print_json(status)
    else:
        _show(query.page(args, history), status, with_skips=bool(wanted))
    return 0


def _show(page: Page, status: Plain, with_skips: bool) -> None:
    counts = Counter((result["track"], result["verdict"]) for result in status["results"])
    stacks = (_stack_row(stack, counts) for stack in status["stacks"])
    page.table(("Stack", "Build", "Age", "Verdicts", "Device and versions", "Last run"), stacks)
    gaps = {stack["run"]["id"]: stack["run"]["gaps"] for stack in status["stacks"] if stack["run"]["gaps"]}
    page.say(
        *(f"Run {run} is partial: {gap}" for run, gap in gaps.items()),
        *(f"{s['track']} could not be run: {one_line(s['error'], 400)}" for s in status["stacks"] if s["error"]),
    )
    listed = [r for r in status["results"] if with_skips or r["verdict"] != "skip" or r["later_error"]]
    page.table(("Case", "Stack", "Verdict", "Build", "Age", "Note", "Kernel"), map(_case_row, listed))
    if unlisted := len(status["results"]) - len(listed):
        page.say(f"{count(unlisted, 'skipped case')} not listed: run `kernrepro status REPRO` to see the reasons.")


def _stack_row(stack: Plain, counts: Counter[tuple[str, str]]) -> tuple[str, ...]:
    track, mode = stack["track"], stack["mode"]
    tally = (f"{n} {shown_verdict(verdict, mode)}" for verdict in get_args(Verdict) if (n := counts[track, verdict]))
    return track, stack["build"] or "-", _age(stack), ", ".join(tally), stack["label"], stack["run"]["id"]


def _case_row(result: Plain) -> tuple[str, ...]:
    case = f"{result['repro']}::{result['case']}"
    verdict = with_configs(shown_verdict(result["verdict"], result["mode"]), result["configs"])
    kernel = result["kernel"] and one_line(kernel_in_words(result["kernel"], result["config"]), 100)
    return case, result["track"], verdict, result["build"] or "-", _age(result), _note(result), kernel


def _age(row: Plain) -> str:
    if row.get("misdated") or (row["age"] or 0) < -CLOCK_TOLERANCE:
        return "dated in the future"
    age = "no verdict yet" if row["age"] is None else duration(row["age"])
    return f"{age}, stale" if row["stale"] else age


def _note(result: Plain) -> str:
    if result["later_error"]:
        return one_line(f"a later run gave an error: {result['later_error']['reason']}".removesuffix(": "), 115)
    if result["reason"]:
        return one_line(result["reason"], 100)
    return "" if result["verdict"] in ("pass", "fixed") else str(result["ending"])
