"""Show when a reproducer broke, was fixed or broke again on each stack, and what differed between the builds."""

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
    query.configure(parser)


def run(args: argparse.Namespace) -> int:
    history = query.history(args)
    name, _, case = args.repro.partition("::")
    of_repro = timelines(history, query.find_repros(history, name))
    found = [line for line in of_repro if case in ("", line.case)]
    # As in pytest, the name of a class or a function selects its tests.
    found = found or [line for line in of_repro if line.case.startswith((f"{case}::", f"{case}["))]
    if not found:
        remedy = f"run `kernrepro status {name}` to see which cases have results"
        raise KernreproError(f"{history.folder} has no verdict on {args.repro}: {remedy}")
    if args.json:
        exported = [export.timeline(history, line) for line in found]
        options.print_json({"timelines": exported, "problems": history.problems})
        return 0
    page = query.page(args, history)
    for repro in sorted({line.repro for line in found}):
        _show(page, history, [line for line in found if line.repro == repro])
    return 0


def _show(page: Page, history: History, found: list[Timeline]) -> None:
    newest = max((line.spans[-1].last for line in found), key=lambda ref: ref.batch.time).state
    page.heading(f"{newest.repro}: {newest.title}" if newest.title else newest.repro)
    events = ((line.case, line.track, *_event(history, change)) for line in found for change in line.changes)
    page.table(("Case", "Stack", "Time (UTC)", "Event", "Verdict", "Build", "What differed", "Kernel"), events)
    page.table(("Case", "Stack", "Latest verdict", "Last run (UTC)", "Runs", "Flake rate"), map(_totals, found))


def _event(history: History, change: Change) -> tuple[str, ...]:
    batch, kernel = change.after.batch, one_line(change.after.state.failed_kernel, 100)
    cause = explain(history, change) if change.before else history.label(batch.build)
    return minute(batch.time), change.kind, history.outcome(change.after), batch.build or "-", cause, kernel


def _totals(line: Timeline) -> tuple[object, ...]:
    last = line.spans[-1].last
    verdict = with_configs(shown_verdict(last.state.verdict, line.mode), last.state.configs)
    rate = "0%" if line.observed else "-"
    if line.flakes:
        rate = f"{line.flakes / line.observed:.1%} ({line.flakes} of {line.observed})"
    return line.case, line.track, verdict, minute(last.batch.time), line.observed, rate
