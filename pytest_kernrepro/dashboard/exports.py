"""Renders the badges and CSV files that other sites and tools can use."""

from __future__ import annotations

import csv
import functools
import io
import re
from collections.abc import Iterable, Sequence
from html import escape

from rich.cells import cell_len

from pytest_kernrepro.history.display import count, one_line, with_configs
from pytest_kernrepro.history.export import Plain
from pytest_kernrepro.history.records import CLEAN, FAILING, State

_GREEN, _AMBER, _RED, _GREY = "#1a7f37", "#9a6700", "#cf222e", "#6e7781"
_STATUS = ("repro", "case", "role", "stack", "vendor", "mode", "verdict", "ending", "build", "label", "time", "stale")


def status_csv(results: Iterable[Plain]) -> str:
    names = (*_STATUS, "run", "reason", "title", "url", "track", "configs", "kernel", "config")
    return _csv(names, ([result[name] for name in names] for result in results))


def changes_csv(changes: Iterable[Plain]) -> str:
    own, after = ("repro", "case", "role", "stack", "kind", "cause"), ("time", "vendor", "mode", "verdict", "build")
    added = ("configs", "kernel", "config")
    rows = (
        [
            *(change[name] for name in own),
            *(change["after"][name] for name in after),
            *((change["before"] or {}).get(name) for name in ("verdict", "build")),
            change["track"],
            *(change["after"][name] for name in added),
        ]
        for change in changes
    )
    return _csv((*own, *after, "verdict_before", "build_before", "track", *added), rows)


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(header)
    cell = functools.cache(_cell)  # columns repeat themselves
    writer.writerows(map(cell, row) for row in rows)
    return out.getvalue()


def _cell(value: object) -> str:
    """Return a CSV cell. One that begins like a formula gets an apostrophe, or a spreadsheet would run it."""
    return re.sub(r"^(?=[-=+@])", "'", "" if value is None else one_line(value))


def stack_badge(label: str, states: Sequence[State], stale: bool) -> str:
    if stale or not any(state.verdict in CLEAN | FAILING for state in states):
        return _badge(label, "stale" if stale else "no verdict")
    bugs = {state.repro for state in states if _shows_bug(state)}
    return _badge(label, count(len(bugs), "open bug"), states)


def repro_badge(label: str, states: Sequence[tuple[str, State]]) -> str:
    """Return a reproducer's badge, given the track and the state of each of its cases."""
    bugs = [(stack, state) for stack, state in states if state.role == "bug" and state.verdict not in ("skip", "error")]
    tried, failing = {stack for stack, _ in bugs}, {stack for stack, state in bugs if _shows_bug(state)}
    if not tried:
        return _badge(label, "no verdict")
    stacks = count(len(tried), "stack")
    message = f"open on {len(failing)} of {stacks}" if failing else f"not seen on {stacks}"
    return _badge(label, message, [state for _, state in bugs])


def _shows_bug(state: State) -> bool:
    return state.role == "bug" and state.verdict in FAILING | {"flaky"}


def _colour(states: Sequence[State]) -> str:
    if any(state.verdict in FAILING - {"xfail"} for state in states):
        return _RED
    return _AMBER if any(map(_shows_bug, states)) else _GREEN if states else _GREY


def _badge(label: str, message: str, states: Sequence[State] = ()) -> str:
    # A count of failures may be too low where only each autotuner's first configuration was compiled.
    message = with_configs(message, "first" if any(state.partial for state in states) else "all")
    label = one_line(label, 60)
    left, right = (round(6.3 * cell_len(text)) + 14 for text in (label, message))
    label = escape(label)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + right}" height="20" role="img">'
        f"<title>{label}: {message}</title>"
        f'<rect width="{left + right}" height="20" rx="3" fill="{_colour(states)}"/>'
        f'<path d="M3 0H{left}V20H3a3 3 0 0 1-3-3V3a3 3 0 0 1 3-3" fill="#424a53"/>'
        '<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">'
        f'<text x="7" y="14" textLength="{left - 14}" lengthAdjust="spacingAndGlyphs">{label}</text>'
        f'<text x="{left + 7}" y="14" textLength="{right - 14}" lengthAdjust="spacingAndGlyphs">{message}</text>'
        "</g></svg>\n"
    )
