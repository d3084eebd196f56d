"""`kernrepro diff`"""

from __future__ import annotations

import argparse
import re
import time
from collections import Counter

from pytest_kernrepro.cli import options, query
from pytest_kernrepro.cli.table import Page
from pytest_kernrepro.history import compare, export, latest
from pytest_kernrepro.history.compare import Comparison
from pytest_kernrepro.history.display import one_line
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.records import DAY, seconds
from pytest_kernrepro.history.timeline import Change
from pytest_kernrepro.model import KernreproError

_LISTED = 30


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", nargs="?", metavar="A", help="a stack, a build id or a run id")
    parser.add_argument("b", nargs="?", metavar="B", help="the same; with neither, each stack's last run is compared")
    parser.add_argument(
        "--since",
        type=_moment,
        metavar="WHEN",
        help="compare each stack with what it was then: 2026-01-31 (UTC), 3d or 12h",
    )
    query.add_source(parser)
    query.add_formats(parser)
    parser.epilog = "The exit status is 1 when B is worse."


def _moment(text: str) -> float:
    if ago := re.fullmatch(r"(\d{1,6})([dh])", text):
        return time.time() - int(ago[1]) * (DAY if ago[2] == "d" else 3600)
    if (moment := seconds(text)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time like 2026-01-31, 2026-01-31T18:00, 3d or 12h")
    return moment


def run(args: argparse.Namespace) -> int:
    if args.a is not None and (args.b is None or args.since is not None):
        raise KernreproError("give two things to compare, or --since, or nothing for each stack's last run")
    history = query.history(args)
    if args.a is None:
        found = compare.with_previous_runs(history, args.since)
        absent = {standing.stack: standing.error for standing in latest.stack_statuses(history) if standing.error}
    else:
        found, absent = compare.between(history, args.a, args.b), {}
    worse = any(comparison.worse for comparison in found)
    if args.json:
        comparisons = [export.comparison(history, comparison) for comparison in found]
        options.print_json({"worse": worse, "comparisons": comparisons, "absent": absent, "problems": history.problems})
    else:
        page = query.page(args, history)
        page.say(*(f"{stack} could not be run last time: {one_line(why, 400)}" for stack, why in absent.items()))
        quiet = [comparison for comparison in found if found[1:] and _is_quiet(comparison)]
        for comparison in sorted(found, key=lambda each: (not each.worse, not each.changes)):
            if comparison not in quiet:
                _show(page, history, comparison)
        _sum_up(page, quiet)
    return int(worse)


def _is_quiet(found: Comparison) -> bool:
    if not found.a.batches or not found.b.batches:
        return True
    return bool(found.compared) and not (found.changes or found.components or found.only_a or found.only_b)


def _sum_up(page: Page, quiet: list[Comparison]) -> None:
    """Stacks with nothing to tell share a line, so that they do not bury the one that has."""
    groups: dict[str, list[str]] = {}
    for found in quiet:
        why = "No change" if found.compared else _missing_side(found)
        groups.setdefault(why, []).append((found.b.batches or found.a.batches)[-1].track)
    for why, stacks in groups.items():
        page.say(f"{why}: {', '.join(stacks)}")


def _missing_side(found: Comparison) -> str:
    return f"No {'earlier' if found.b.batches else 'later'} results to compare with"


def _show(page: Page, history: History, found: Comparison) -> None:
    if not found.a.batches or not found.b.batches:
        page.heading(found.b.name if found.b.batches else found.a.name)
        page.say(f"{_missing_side(found)}.")
        return
    page.heading(f"{found.a.name} -> {found.b.name}")
    page.say(
        *(
            f"{name}: {side.build or '-'}, {history.label(side.build)}"
            for name, side in (("A", found.a), ("B", found.b))
        ),
        _summary(found),
    )
    if not found.same_mode:
        page.say("A and B run in different modes, so a difference here need not be a fix or a break.")
    elif not found.same_hardware:
        page.say("A and B are for different hardware, so a difference here need not be a fix or a break.")
    shown = history.outcome
    page.table(
        ("Change", "Case", "A", "B", "Note", "Kernel"),
        (
            (c.kind, c.after.state.name, c.before and shown(c.before), shown(c.after), _note(c, found), _kernel(c))
            for c in found.changes
        ),
    )
    page.table(("Workaround that B no longer needs",), ((f"{repro}::{case}",) for repro, case in found.unneeded))
    page.table(("Component", "A", "B"), ((name, old or "-", new or "-") for name, old, new in found.components))
    in_a, in_b = (
        {key: shown(point) for key, point in latest.newest(history, side.batches).items()}
        for side in (found.a, found.b)
    )
    rows = [(p.state.name, in_a.get(p.state[:2], "not run"), shown(p)) for p in found.only_b]
    rows += [(p.state.name, shown(p), in_b.get(p.state[:2], "not run")) for p in found.only_a]
    more = [(f"and {len(rows) - _LISTED} more", "", "")] if rows[_LISTED:] else []
    page.table(("Not compared", "A", "B"), [*rows[:_LISTED], *more])


def _note(change: Change, found: Comparison) -> str:
    """A verdict that a partial run or an error left standing is not one of the build that heads the table."""
    sides = (("A", change.before, found.a), ("B", change.after, found.b))
    older = [
        f"{name} is from build {p.batch.build}" for name, p, side in sides if p and p.batch.build_key != side.build_key
    ]
    return "; ".join(filter(None, (change.note, *older)))


def _kernel(change: Change) -> str:
    """The kernel that fails now, or else the one that failed before."""
    failure = change.before if change.before and change.kind == "fixed" else change.after
    return one_line(failure.state.failed_kernel, 100)


def _summary(found: Comparison) -> str:
    if not found.compared:
        return "No case has verdicts on both sides that can be compared."
    counts = ", ".join(f"{count} {kind}" for kind, count in Counter(change.kind for change in found.changes).items())
    cases = f"{found.compared} case{'s' * (found.compared > 1)}"
    left = len(found.only_a) + len(found.only_b)
    unknown = f" {left} could not be compared." if left else ""
    return f"{cases} compared: {counts or 'no change'}.{unknown}" + " B is worse." * found.worse
