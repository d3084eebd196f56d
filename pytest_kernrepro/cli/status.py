"""`kernrepro status`"""

from __future__ import annotations

import argparse
import time
from collections import Counter
from typing import get_args

from pytest_kernrepro.cli import options, query
from pytest_kernrepro.cli.table import Page
from pytest_kernrepro.history import export, latest
from pytest_kernrepro.history.clocks import TOLERANCE
from pytest_kernrepro.history.display import count, duration, one_line, shown_verdict, with_configs
from pytest_kernrepro.history.export import Plain
from pytest_kernrepro.history.records import DAY, kernel_in_words
from pytest_kernrepro.model import Verdict


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repros", nargs="*", metavar="REPRO", help="only these ids, globs, folders or paths")
    query.add_source(parser)
    query.add_stale_after(parser)
    query.add_formats(parser)


def run(args: argparse.Namespace) -> int:
    history = query.history(args)
    wanted = {id for name in args.repros for id in query.repros(history, name)}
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
    page.table(
        ("Stack", "Build", "Age", "Verdicts", "Holds", "Last run"),
        (
            (
                stack["track"],
                stack["build"] or "-",
                _age(stack),
                ", ".join(
                    f"{n} {shown_verdict(verdict, stack['mode'])}"
                    for verdict in get_args(Verdict)
                    if (n := counts[stack["track"], verdict])
                ),
                stack["label"],
                stack["run"]["id"],
            )
            for stack in status["stacks"]
        ),
    )
    gaps = {stack["run"]["id"]: stack["run"]["gaps"] for stack in status["stacks"] if stack["run"]["gaps"]}
    page.say(
        *(f"Run {run} is partial: {gap}" for run, gap in gaps.items()),
        *(f"{s['track']} could not be run: {one_line(s['error'], 400)}" for s in status["stacks"] if s["error"]),
    )
    listed = [r for r in status["results"] if with_skips or r["verdict"] != "skip" or r["later_error"]]
    page.table(("Case", "Stack", "Verdict", "Build", "Age", "Note", "Kernel"), map(_row, listed))
    if left := len(status["results"]) - len(listed):
        page.say(f"{count(left, 'skipped case')} not listed: name a reproducer to see why.")


def _row(result: Plain) -> tuple[str, ...]:
    case, verdict = f"{result['repro']}::{result['case']}", shown_verdict(result["verdict"], result["mode"])
    return (
        case,
        result["track"],
        with_configs(verdict, result["configs"]),
        result["build"] or "-",
        _age(result),
        _note(result),
        result["kernel"] and one_line(kernel_in_words(result["kernel"], result["config"]), 100),
    )


def _age(fact: Plain) -> str:
    if fact.get("misdated") or (fact["age"] or 0) < -TOLERANCE:
        return "dated in the future"
    age = "no verdict yet" if fact["age"] is None else duration(fact["age"])
    return f"{age}, stale" if fact["stale"] else age


def _note(result: Plain) -> str:
    if result["later_error"]:
        return one_line(f"error since: {result['later_error']['reason']}".removesuffix(": "), 100)
    if result["reason"]:
        return one_line(result["reason"], 100)
    return "" if result["verdict"] in ("pass", "fixed") else str(result["ending"])
