"""Compare the recorded results of A and B. Without A and B, compare each stack's last run with its earlier results.
The exit status is 1 if B is worse."""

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

_MOST_UNCOMPARED_ROWS = 30


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", nargs="?", metavar="A", help="the old side: a stack, a build id or a run id")
    parser.add_argument("b", nargs="?", metavar="B", help="the new side: a stack, a build id or a run id")
    since = "compare each stack with its results at this time: a UTC date such as 2026-01-31, or an age: 3d, 12h"
    parser.add_argument("--since", type=_moment, metavar="WHEN", help=since)
    query.configure(parser)


def _moment(text: str) -> float:
    if ago := re.fullmatch(r"(\d{1,6})([dh])", text):
        return time.time() - int(ago[1]) * (DAY if ago[2] == "d" else 3600)
    if (moment := seconds(text)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time like 2026-01-31, 2026-01-31T18:00, 3d or 12h")
    return moment


def run(args: argparse.Namespace) -> int:
    if args.a is not None and (args.b is None or args.since is not None):
        raise KernreproError("give two things to compare (A and B), or only --since, or neither for the last runs")
    history = query.history(args)
    if args.a is None:
        found = compare.with_previous_runs(history, args.since)
        absent = {status.stack: status.error for status in latest.stack_statuses(history) if status.error}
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
                _show(page, history, comparison, every_case=args.a is not None and not args.markdown)
        _show_quiet(page, quiet)
    return int(worse)


def _is_quiet(found: Comparison) -> bool:
    if not found.a.batches or not found.b.batches:
        return True
    return bool(found.compared) and not (found.changes or found.components or found.uncompared)


def _show_quiet(page: Page, quiet: list[Comparison]) -> None:
    """List the stacks that have nothing to report on shared lines, so that they do not bury the others."""
    groups: dict[str, list[str]] = {}
    for found in quiet:
        why = "No change" if found.compared else _missing_side(found)
        groups.setdefault(why, []).append((found.b.batches or found.a.batches)[-1].track)
    for why, stacks in groups.items():
        page.say(f"{why}: {', '.join(stacks)}")


def _missing_side(found: Comparison) -> str:
    return f"No {'earlier' if found.b.batches else 'later'} results to compare with"


def _show(page: Page, history: History, found: Comparison, every_case: bool) -> None:
    if not found.a.batches or not found.b.batches:
        page.heading(found.b.name if found.b.batches else found.a.name)
        page.say(f"{_missing_side(found)}.")
        return
    page.heading(f"{found.a.name} -> {found.b.name}")
    sides = (("A", found.a), ("B", found.b))
    page.say(*(f"{name}: {side.build or '-'}, {history.label(side.build)}" for name, side in sides), _summary(found))
    if not (found.same_mode and found.same_hardware):
        unlike = "are for different hardware" if found.same_mode else "run in different modes"
        page.say(f"A and B {unlike}, so a difference here need not be a fix or a break.")
    shown = history.outcome
    changes = (
        (c.kind, c.after.state.name, c.before and shown(c.before), shown(c.after), _note(c, found), _kernel(c))
        for c in found.changes
    )
    page.table(("Change", "Case", "A", "B", "Note", "Kernel"), changes)
    page.table(("Workaround that B no longer needs",), ((f"{repro}::{case}",) for repro, case in found.unneeded))
    page.table(("Component", "A", "B"), ((name, old or "-", new or "-") for name, old, new in found.components))
    in_a, in_b = ({key: shown(p) for key, p in latest.newest(history, side.batches).items()} for _, side in sides)
    rows = [(p.state.name, in_a.get(p.state[:2], "not run"), shown(p)) for p in found.only_b]
    rows += [(p.state.name, shown(p), in_b.get(p.state[:2], "not run")) for p in found.only_a]
    rows += [(p.state.name, in_a.get(p.state[:2], "not run"), shown(p)) for p in found.clean_only_b]
    if not every_case and (unlisted := rows[_MOST_UNCOMPARED_ROWS:]):
        rows[_MOST_UNCOMPARED_ROWS:] = [(f"and {len(unlisted)} more, which --json lists", "", "")]
    page.table(("Not compared", "A", "B"), rows)


def _note(change: Change, found: Comparison) -> str:
    """Return the change's note, and name the older build of a verdict that a partial run or an error left in place."""
    sides = (("A", change.before, found.a), ("B", change.after, found.b))
    earlier = [(name, ref) for name, ref, side in sides if ref and ref.batch.build_key != side.build_key]
    older = [f"{name} is from build {ref.batch.build}" for name, ref in earlier]
    return "; ".join(filter(None, (change.note, *older)))


def _kernel(change: Change) -> str:
    """Return the kernel that fails now or, for a fix, the one that failed before."""
    failure = change.before if change.before and change.kind == "fixed" else change.after
    return one_line(failure.state.failed_kernel, 100)


def _summary(found: Comparison) -> str:
    if not found.compared:
        return "No case has verdicts on both sides that can be compared."
    counts = ", ".join(f"{count} {kind}" for kind, count in Counter(change.kind for change in found.changes).items())
    cases = f"{found.compared} case{'s' * (found.compared > 1)}"
    left = len(found.uncompared)
    unknown = f" {left} could not be compared." if left else ""
    return f"{cases} compared: {counts or 'no change'}.{unknown}" + " B is worse." * found.worse
