"""`kernrepro log`"""

from __future__ import annotations

import argparse

from pytest_kernrepro.cli import options, query
from pytest_kernrepro.cli.table import Page
from pytest_kernrepro.history import export
from pytest_kernrepro.history.display import minute, one_line, shown_verdict, with_configs
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.timeline import Change, Timeline, explain, timelines
from pytest_kernrepro.model import KernreproError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repro", metavar="REPRO", help="a reproducer's id or path, with ::CASE for one case or test")
    query.add_source(parser)
    query.add_formats(parser)


def run(args: argparse.Namespace) -> int:
    history = query.history(args)
    name, _, case = args.repro.partition("::")
    repros = query.repros(history, name)
    lines = timelines(history, repros)
    found = [line for line in lines if case in ("", line.case)]
    # As in pytest, a class or a function stands for its tests.
    found = found or [line for line in lines if line.case.startswith((f"{case}::", f"{case}["))]
    if not found:
        raise KernreproError(
            f"{history.folder} has no verdict on {args.repro}: `kernrepro status {name}` shows what it has"
        )
    if args.json:
        options.print_json(
            {"timelines": [export.timeline(history, line) for line in found], "problems": history.problems}
        )
        return 0
    page = query.page(args, history)
    for repro in sorted({line.repro for line in found}):
        _show(page, history, [line for line in found if line.repro == repro])
    return 0


def _show(page: Page, history: History, found: list[Timeline]) -> None:
    newest = max((line.spans[-1].last for line in found), key=lambda point: point.batch.time).state
    page.heading(f"{newest.repro}: {newest.title}" if newest.title else newest.repro)
    page.table(
        ("Case", "Stack", "Time (UTC)", "Event", "Verdict", "Build", "What differed", "Kernel"),
        (
            (
                line.case,
                line.track,
                minute(c.after.batch.time),
                c.kind,
                history.outcome(c.after),
                c.after.batch.build or "-",
                _why(history, c),
                one_line(c.after.state.failed_kernel, 100),
            )
            for line in found
            for c in line.changes
        ),
    )
    page.table(
        ("Case", "Stack", "Now", "Last run (UTC)", "Runs", "Flake rate"),
        (
            (
                line.case,
                line.track,
                with_configs(
                    shown_verdict(line.spans[-1].last.state.verdict, line.mode), line.spans[-1].last.state.configs
                ),
                minute(line.spans[-1].last.batch.time),
                line.observed,
                _rate(line),
            )
            for line in found
        ),
    )


def _why(history: History, change: Change) -> str:
    return explain(history, change) if change.before else history.label(change.after.batch.build)


def _rate(line: Timeline) -> str:
    if not line.flakes:
        return "0%" if line.observed else "-"
    return f"{line.flakes / line.observed:.1%} ({line.flakes} of {line.observed})"
