"""Show each stack's current build, and the latest recorded verdict of each case on each stack."""

from __future__ import annotations

import argparse
import time
from collections import Counter
from collections.abc import Sequence
from typing import get_args

from pytest_kernrepro.cli import options, query
from pytest_kernrepro.cli.table import Page
from pytest_kernrepro.history import export, latest
from pytest_kernrepro.history.display import count, duration, one_line, shown_verdict, with_configs
from pytest_kernrepro.history.export import Plain
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.records import DAY, kernel_in_words
from pytest_kernrepro.history.runs import CLOCK_TOLERANCE
from pytest_kernrepro.model import Verdict
from pytest_kernrepro.rules import grouping

#: With more cases than this, the tests of a suite would bury its bugs.
_FEW_CASES = 100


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
    status["bugs"] = [_bug(history, each) for each in grouping.by_bug(cells, lambda cell: cell.ref.state).values()]
    if args.json:
        options.print_json(status)
    else:
        _show(query.page(args, history), status, is_asked_for=bool(wanted))
    return 0


def _show(page: Page, status: Plain, is_asked_for: bool) -> None:
    counts = Counter((result["track"], result["verdict"]) for result in status["results"])
    stacks = (_stack_row(stack, counts) for stack in status["stacks"])
    page.table(("Stack", "Build", "Age", "Verdicts", "Device and versions", "Last run"), stacks)
    gaps = {stack["run"]["id"]: stack["run"]["gaps"] for stack in status["stacks"] if stack["run"]["gaps"]}
    page.say(
        *(f"Run {run} is partial: {gap}" for run, gap in gaps.items()),
        *(f"{s['track']} could not be run: {one_line(s['error'], 400)}" for s in status["stacks"] if s["error"]),
    )
    listed = [r for r in status["results"] if is_asked_for or r["verdict"] != "skip" or r["later_error"]]
    page.table(("Tests", "Verdicts", "Stacks", "Bug", "Such as"), map(_bug_row, status["bugs"]))
    is_folded = status["bugs"] and not is_asked_for and len(listed) > _FEW_CASES
    folded = {repro for bug in status["bugs"] for repro in bug["repros"]} if is_folded else set()
    rows = [_case_row(result) for result in listed if result["repro"] not in folded]
    page.table(("Case", "Stack", "Verdict", "Build", "Age", "Note", "Kernel"), rows)
    if folded:
        files = count(len(folded), "file")
        page.say(f"The tests of {files} are shown only by bug: run `kernrepro status REPRO` to list those of one.")
    if unlisted := len(status["results"]) - len(listed):
        page.say(f"{count(unlisted, 'skipped case')} not listed: run `kernrepro status REPRO` to see the reasons.")


def _bug(history: History, cells: Sequence[latest.Cell]) -> Plain:
    """Sum up the tests that one entry covers, or that fail alike."""
    first = cells[0].ref.state
    line = history.line(cells[0].ref)
    said = line.get("reason") if first.verdict == "error" else next(iter(line.get("lines", ())), first.ending)
    return {
        "bug": first.bug,
        "signature": first.signature or first.expected,
        "title": first.bug_title or (first.expected if first.bug else said),
        "url": first.bug_url,
        "tests": len({cell.ref.state.name for cell in cells}),
        "verdicts": dict(Counter(cell.ref.state.verdict for cell in cells).most_common()),
        "tracks": sorted({cell.ref.batch.track for cell in cells}),
        "repros": sorted({cell.ref.state.repro for cell in cells}),
        "example": first.name,
    }


def _bug_row(bug: Plain) -> tuple[str, ...]:
    verdicts = ", ".join(f"{number:,} {verdict}" for verdict, number in bug["verdicts"].items())
    what = f"{one_line(bug['title'], 100)} {bug['url']}"
    return f"{bug['tests']:,}", verdicts, ", ".join(bug["tracks"]), what, bug["example"]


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
